from fastai_fasttok.engines.words.regex.patterns import Program

class Patterns:
    def __init__(self, program: Program) -> None: ...
