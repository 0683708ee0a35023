"""Repairs to how fastai calls the libraries that split its texts."""

import inspect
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
