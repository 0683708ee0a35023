from fastai_fasttok.engines.huggingface.characters import Characters

class Alphabet:
    def __init__(self, characters: Characters) -> None: ...
