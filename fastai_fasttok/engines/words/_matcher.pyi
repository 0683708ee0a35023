from fastai_fasttok.engines.words.patterns import Program

class Patterns:
    def __init__(self, program: Program) -> None: ...
