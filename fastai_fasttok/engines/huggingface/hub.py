"""A model's files on the Hugging Face hub, read through huggingface_hub's cache."""

from pathlib import Path
from typing import Any

from tqdm import tqdm

from fastai_fasttok.engines.huggingface.backend import require
from fastai_fasttok.errors import InputError

_CONFIGURATION = ["tokenizer_config.json", "config.json"]
_FILES = ["tokenizer.json", "special_tokens_map.json", "added_tokens.json", *_CONFIGURATION]


class _NoBar(tqdm):  # type: ignore[misc]
    """huggingface_hub would draw progress bars even when every file is in the cache."""

    def __init__(self, *arguments: Any, name: str = "", **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


def download(name: str) -> Path:
    """A folder with the model's tokenizer.json and configuration files, if it has them."""
    folder = _snapshot(name)
    # After one failed request, huggingface_hub returns the cached files, which may be incomplete.
    return folder if all((folder / file).exists() for file in _CONFIGURATION) else _snapshot(name)


def cached_folder(name: str) -> Path | None:
    """The folder in which the local cache has the model's files. The hub is not asked."""
    find = require("huggingface_hub").try_to_load_from_cache
    try:
        found = [find(name, file) for file in _FILES]
    except ValueError:  # it is not a well-formed hub name
        return None
    return next((Path(file).parent for file in found if isinstance(file, str)), None)


def _snapshot(name: str) -> Path:
    hub = require("huggingface_hub")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=_FILES, tqdm_class=_NoBar))
    except require("huggingface_hub.errors").HFValidationError as error:
        raise InputError(
            f"{name!r} is not a file, a folder or a well-formed hub name. Check its spelling."
        ) from error
    except Exception as error:  # its HTTP client, and so the errors, vary with its version
        status = _status(error) or _status(error.__cause__)
        # With no hub to ask, transformers too makes do with the files that are in the cache.
        if status is None and (folder := cached_folder(name)):
            return folder
        if status in (401, 403, 404):
            raise InputError(
                f"{name!r} is not a local path, and the Hugging Face hub has no such model or "
                f"refuses access (HTTP {status}). Check the name; for a private or gated model, "
                "run `hf auth login`."
            ) from error
        raise InputError(
            f"{name!r} is not a local path, the local cache lacks some of its files, and the "
            "Hugging Face hub can't be reached. Check the network and HF_HUB_OFFLINE, or pass a "
            "folder."
        ) from error


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)
