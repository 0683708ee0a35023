"""Repairs to how fastai calls the libraries that split its texts."""

import re
from typing import Any

from fastai_fasttok.v1.wrapping import Amended, Call, fastai_module, replaced, wrap


def repair_spacy_blank() -> None:
    import spacy

    def blank(lang: str, disable: object = ()) -> Any:
        return spacy.blank(lang)  # a blank pipeline has nothing to disable

    fastai_module("text.transform").spacy = Amended(spacy, blank=blank)


def repair_sentencepiece_paths() -> None:
    """sentencepiece is optional, so it isn't imported here. The repair acts during training."""
    wrap(fastai_module("text.data"), "train_sentencepiece", instead=_train_with_whole_paths)


def _train_with_whole_paths(call: Call) -> Any:
    import sentencepiece

    trainer = sentencepiece.SentencePieceTrainer

    def train(command: str) -> None:
        # sentencepiece cuts a command at every space, quoted or not, but takes keywords whole.
        flags = re.findall(r"--(\w+)=(?:\0([^\0]*)\0|([^ ]*))", command)
        options = {flag: path or value for flag, path, value in flags}
        # The input is passed as a list, or a comma in its path would make it two files.
        trainer.Train(**{**options, "input": [options["input"]]})

    # fastai is made to quote paths with NUL, which no path contains.
    with (
        replaced(fastai_module("text.data"), quotemark="\0"),
        replaced(sentencepiece, SentencePieceTrainer=Amended(trainer, Train=train)),
    ):
        return call.run_original()
