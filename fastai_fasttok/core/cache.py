"""`cache_dir`: each result is a stored corpus, in a folder named after its key."""

import math
import os
from collections.abc import Callable, Sequence

import joblib

from fastai_fasttok.core.corpus import TokenizedCorpus, open_corpus
from fastai_fasttok.errors import FormatError, InputError, warn
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.store.files import absolute
from fastai_fasttok.store.fingerprint import NoFingerprint, recipe_key, result_key
from fastai_fasttok.texts import Texts


def cached_corpus(
    cache_dir: str | os.PathLike[str],
    recipe: Recipe,
    texts: Texts,
    compute: Callable[[], TokenizedCorpus],
    versions: Sequence[str] = (),
) -> TokenizedCorpus:
    """The stored result for `recipe` and `texts`, or else that of `compute()`, now stored."""
    try:
        key = recipe_key(recipe, versions)
    except NoFingerprint as error:
        _warn_of_no_cache(error)
        return compute()
    entry = absolute(cache_dir) / result_key(key, texts)
    try:
        stored = open_corpus(entry, check_up_to=math.inf)
    except FormatError:
        warn(f"The cache entry {entry} is damaged, so it is being rebuilt.")
    except (InputError, OSError):
        pass  # not stored yet
    else:
        arrays = stored.ids, stored.offsets
        for array in arrays:
            array.flags.writeable = array.flags.owndata  # only a copy of the files is writable
        return TokenizedCorpus(*arrays, stored.lazy_itos, recipe, None, texts.markers)
    # The key describes the user's code in this process, and joblib's workers may have other code.
    with joblib.parallel_config(backend="sequential", n_jobs=1):
        corpus = compute()
    try:
        if recipe.code and recipe_key(recipe, versions) != key:
            # Reusing this result would skip the change, on which later results may depend.
            raise NoFingerprint("a rule changes its own state as it runs")
        # Leave out the recipe: it may take megabytes, and any reader of the entry has it already.
        TokenizedCorpus(corpus.ids, corpus.offsets, corpus.lazy_itos).save(entry)
    except NoFingerprint as error:
        _warn_of_no_cache(error)
    except (InputError, OSError) as error:
        warn(f"The tokens could not be kept in {cache_dir}: {error}")
    return corpus


def _warn_of_no_cache(cause: NoFingerprint) -> None:
    warn(f"Not using cache_dir, because {cause}. Use corpus.save() to keep these tokens.")
