"""Repairs to how fastai calls the libraries that split its texts."""

import builtins
import functools
import inspect
import re
import types
from typing import Any

from fastai_fasttok.v1.repairs.amending import Amended, fastai_module


def repair_spacy_blank() -> None:
    import spacy

    parameters = inspect.signature(spacy.blank).parameters.values()
    if not any(p.name == "disable" or p.kind is p.VAR_KEYWORD for p in parameters):
        # A blank pipeline has nothing to disable.
        def blank(lang: str, disable: object = ()) -> Any:
            return spacy.blank(lang)

        fastai_module("text.transform").spacy = Amended(spacy, blank=blank)


def repair_sentencepiece_paths() -> None:
    """Made without a look at sentencepiece, which is optional. It acts only during training."""
    data = fastai_module("text.data")
    train = data.train_sentencepiece

    @functools.wraps(train)
    def train_with_whole_paths(*args: Any, **kwargs: Any) -> Any:
        # fastai imports the trainer inside the function, so only its `import` can amend it.
        # It is given NUL to quote with, which no path contains.
        amended_builtins = {**vars(builtins), "__import__": _import_with_amended_trainer}
        names = {**vars(data), "__builtins__": amended_builtins, "quotemark": "\0"}
        return types.FunctionType(train.__code__, names, None, train.__defaults__)(*args, **kwargs)

    data.train_sentencepiece = train_with_whole_paths


def _import_with_amended_trainer(name: str, *args: Any) -> Any:
    library = __import__(name, *args)
    if name != "sentencepiece":
        return library

    def train(command: str) -> None:
        # sentencepiece cuts a command at every space, quoted or not, but takes keywords whole.
        flags = re.findall(r"--(\w+)=(?:\0([^\0]*)\0|([^ ]*))", command)
        options = {flag: path or value for flag, path, value in flags}
        # As a list, or a comma in the path would make it two files.
        library.SentencePieceTrainer.Train(**{**options, "input": [options["input"]]})

    return Amended(library, SentencePieceTrainer=types.SimpleNamespace(Train=train))
