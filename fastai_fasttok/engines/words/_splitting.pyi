from fastai_fasttok.engines.words.regex._matcher import Patterns

class Grammar:
    def __init__(
        self, patterns: Patterns, exceptions: dict[str, list[str]], spacy2: bool, every_phrase: bool
    ) -> None: ...
