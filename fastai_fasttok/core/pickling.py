"""The stored form of a tokenizer."""

import functools
import io
import pickle
from collections.abc import Mapping
from dataclasses import replace
from types import FunctionType
from typing import Any

from fastai_fasttok import _pickles
from fastai_fasttok.core.attributes import add
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.errors import require_version
from fastai_fasttok.recipe import Recipe, dump_code

PICKLE_VERSION = 4
_FIELDS = ("fastai", "fastai_rules", "has_all_rules", "n_cpus")
_TOKENIZER = ""
_CONSTANTS = (type(None), bool, int, float, str, bytes, tuple, type)


def state_of(
    tokenizer: object, pipeline: EncodingPipeline, attributes: dict[str, Any]
) -> dict[str, Any]:
    """The state to pickle. It omits `cache_dir`: an exported learner must not touch a folder."""
    # Attributes with functions are stored after the recipe's code, where lambdas can be pickled.
    in_code = [name for name, value in attributes.items() if _has_functions(value)]
    code = (*pipeline.recipe.code, *map(attributes.pop, in_code))
    # The code refers by name to what this pickle holds, such as the tokenizer whose method is a
    # rule. Python shares equal constants, so one in the code would be mistaken for an attribute.
    held = {**attributes, _TOKENIZER: tokenizer}
    names = {id(value): name for name, value in held.items() if type(value) not in _CONSTANTS}
    dumps = functools.partial(dump_code, owner=tokenizer, outside=names)
    return {
        "version": PICKLE_VERSION,
        "recipe": replace(pipeline.recipe, code=code).to_state(dumps),
        **{name: getattr(pipeline, name) for name in _FIELDS},
        "attributes": attributes,
        "attributes_in_code": in_code,
    }


def restore(tokenizer: object, state: Mapping[str, Any]) -> EncodingPipeline:
    """Give `tokenizer` the attributes in `state`, and return its pipeline."""
    require_version("This pickled tokenizer", state.get("version"), PICKLE_VERSION)
    state = _pickles.current_tokenizer(state)
    attributes, in_code = state["attributes"], state["attributes_in_code"]
    add(tokenizer, attributes)
    loads = functools.partial(_loads, {**attributes, _TOKENIZER: tokenizer})
    recipe = Recipe.from_state(state["recipe"], loads)
    end = len(recipe.code) - len(in_code)
    add(tokenizer, dict(zip(in_code, recipe.code[end:], strict=True)))
    recipe = replace(recipe, code=recipe.code[:end])
    return EncodingPipeline.of(recipe, **{name: state[name] for name in _FIELDS})


def _has_functions(value: Any) -> bool:
    members = value.values() if type(value) is dict else value
    members = members if type(value) in (dict, list, tuple) else [value]
    return any(isinstance(member, FunctionType | functools.partial) for member in members)


def _loads(outside: Mapping[str, Any], code: bytes) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return outside[name]

    return Unpickler(io.BytesIO(code)).load()
