"""Ways into the package's insides that several suites need."""

import contextlib
import inspect

from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.core.tokenizer import tokenizer_for
from fastai_fasttok.engines.words.engine import WordEngine
from fastai_fasttok.engines.words.general import GeneralEngine
from fastai_fasttok.native import compiled, fallbacks
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Markers, Texts


def from_recipe(recipe):
    """The tokenizer for a recipe, or for its stored form."""
    recipe = Recipe.from_state(recipe) if isinstance(recipe, dict) else recipe
    return tokenizer_for(EncodingPipeline.recovered(recipe))


def general_engine(tokenizer):
    recipe, splitter = tokenizer.pipeline.recipe, tokenizer.pipeline.engine.splitter
    split = splitter.build(recipe.settings["special_cases"])
    return GeneralEngine(recipe.settings, recipe.code, lambda: split, "it is the reference")


@contextlib.contextmanager
def done_by(engine_class=WordEngine, rows=40):
    """Fails unless this engine of ours tokenizes at least so many rows within the block."""
    sizes, encode = [], engine_class.encode

    def counting(self, texts):
        sizes.append(len(texts))
        return encode(self, texts)

    engine_class.encode = counting
    try:
        yield
    finally:
        engine_class.encode = encode
    assert sum(sizes) >= rows, f"{engine_class.__name__} tokenized only {sum(sizes)} rows"


def uncovered(namespace, names, routes, fixed, unrelated):
    """The public callables, and their arguments, that a table of `routes` doesn't account for."""
    missing = []
    targets = {name: getattr(namespace, name) for name in names if name not in unrelated}
    for name, target in list(targets.items()):
        if inspect.isclass(target):
            methods = (m for m in dir(target) if m.startswith("from_"))
            targets |= {f"{name}.{method}": getattr(target, method) for method in methods}
    for name, target in targets.items():
        if not callable(target) or name in unrelated:
            continue
        tried = {key for route, options in routes if route == name for key in options}
        if all(route != name for route, _ in routes):
            missing.append(name)
        function = target.__init__ if inspect.isclass(target) else target
        for parameter in inspect.signature(function).parameters.values():
            is_named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if is_named and parameter.name not in {"self", *tried, *fixed.get(name, "").split()}:
                missing.append(f"{name}({parameter.name}=)")
    return missing


def route_id(value):
    return ",".join(value) if isinstance(value, dict) else value


def unchecked_strings(rows):
    """Arrow strings of any bytes, as a Parquet file or another library may give them."""
    import pyarrow as pa

    return pa.array(rows, pa.binary()).view(pa.string())


def use_small_shards(monkeypatch, tokens):
    monkeypatch.setattr("fastai_fasttok.store.saving.SHARD_TOKENS", tokens)


def treat_corpora_as_large(monkeypatch):
    """Makes `load` leave each shard's checksum until the shard is used."""
    monkeypatch.setattr("fastai_fasttok.core.corpus.CHECK_AT_ONCE_BYTES", 0)


def without_compiled_modules(monkeypatch):
    monkeypatch.setattr(compiled, "available", lambda: False)
    monkeypatch.setattr(compiled, "arrays", fallbacks)


def encode_columns(tokenizer, columns, **markers):
    """`encode` for several text columns, with `bos`, `eos` and `fields` as fastai adds them."""
    return tokenizer.pipeline.encode(Texts.check(columns, Markers(**markers)))
