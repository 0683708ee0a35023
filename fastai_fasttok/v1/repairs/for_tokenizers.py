"""Repairs to how fastai calls the libraries that split its texts."""

import builtins
import inspect
import re
import types
from typing import Any

from fastai_fasttok.v1.wrapping import Amended, Call, fastai_module, wrap


def repair_spacy_blank() -> None:
    import spacy

    parameters = inspect.signature(spacy.blank).parameters.values()
    if not any(p.name == "disable" or p.kind is p.VAR_KEYWORD for p in parameters):
        # A blank pipeline has nothing to disable.
        def blank(lang: str, disable: object = ()) -> Any:
            return spacy.blank(lang)

        fastai_module("text.transform").spacy = Amended(spacy, blank=blank)


def repair_sentencepiece_paths() -> None:
    """sentencepiece is optional, so it isn't imported here. The repair acts during training."""
    wrap(fastai_module("text.data"), "train_sentencepiece", instead=_train_with_whole_paths)


def _train_with_whole_paths(call: Call) -> Any:
    # fastai imports the trainer inside its function, so a copy of the function gets another
    # `__import__`. The copy quotes paths with NUL, which no path contains.
    amended_builtins = {**vars(builtins), "__import__": _import_with_amended_trainer}
    train, data = call.original, fastai_module("text.data")
    names = {**vars(data), "__builtins__": amended_builtins, "quotemark": "\0"}
    call.original = types.FunctionType(train.__code__, names, None, train.__defaults__)
    return call.run_original()


def _import_with_amended_trainer(name: str, *args: Any) -> Any:
    library = __import__(name, *args)
    if name != "sentencepiece":
        return library

    def train(command: str) -> None:
        # sentencepiece cuts a command at every space, quoted or not, but takes keywords whole.
        flags = re.findall(r"--(\w+)=(?:\0([^\0]*)\0|([^ ]*))", command)
        options = {flag: path or value for flag, path, value in flags}
        # The input is passed as a list, or a comma in its path would make it two files.
        library.SentencePieceTrainer.Train(**{**options, "input": [options["input"]]})

    return Amended(library, SentencePieceTrainer=types.SimpleNamespace(Train=train))
