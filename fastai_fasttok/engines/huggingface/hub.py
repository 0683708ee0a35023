"""A model's files on the Hugging Face hub, read through huggingface_hub's cache."""

from pathlib import Path

from fastai_fasttok.engines.huggingface.library import require
from fastai_fasttok.errors import InputError


class Repository:
    def __init__(self, name: str) -> None:
        self._name = name
        self._hub = require("huggingface_hub")
        self._errors = errors = require("huggingface_hub.errors")
        self._refusal: int | None = None
        # Asked once, because a download spends half a minute on retries before it gives up.
        try:
            self._hub.get_hf_file_metadata(self._hub.hf_hub_url(name, "tokenizer.json"))
            self._online = True
        except errors.HFValidationError as error:
            raise InputError(
                f"{name!r} is not a file, a folder or a well-formed hub name. Check its spelling."
            ) from error
        except Exception as error:  # its HTTP client, and so the errors, vary with its version
            status = getattr(getattr(error, "response", None), "status_code", None)
            self._online = isinstance(error, errors.EntryNotFoundError)
            self._refusal = status if status in (401, 403, 404) else None

    def download(self, file: str) -> Path | None:
        """The file's local copy, or None if the model has no such file."""
        errors = self._errors
        try:
            path = self._hub.hf_hub_download(self._name, file, local_files_only=not self._online)
        except errors.LocalEntryNotFoundError as error:
            # Without the hub, a model's cached files are taken to be all that it has.
            if self._online or file == "tokenizer.json":
                raise InputError(self._why_not()) from error
            return None
        except errors.EntryNotFoundError:
            return None
        return Path(path)

    def _why_not(self) -> str:
        if self._refusal and not self._online:
            return (
                f"{self._name!r} is not a local path, and the Hugging Face hub has no such model "
                f"or refuses access (HTTP {self._refusal}). Check the name; for a private or gated "
                "model, run `hf auth login`."
            )
        return (
            f"{self._name!r} is not a local path or in the local cache, and the Hugging Face hub "
            "can't be reached. Check the network and HF_HUB_OFFLINE, or pass a folder."
        )
