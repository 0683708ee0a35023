"""A model's files on the Hugging Face hub, read through huggingface_hub's cache."""

from pathlib import Path

from fastai_fasttok.engines.huggingface.backend import require
from fastai_fasttok.errors import InputError


class Repository:
    def __init__(self, name: str) -> None:
        self._name = name
        self._hub = require("huggingface_hub")
        self._errors = require("huggingface_hub.errors")
        self._failure: Exception | None = None
        # Asked once, because a download spends half a minute on retries before it gives up.
        try:
            self._hub.get_hf_file_metadata(self._hub.hf_hub_url(name, "tokenizer.json"))
        except self._errors.HFValidationError as error:
            raise InputError(
                f"{name!r} is not a file, a folder or a well-formed hub name. Check its spelling."
            ) from error
        except Exception as error:  # its HTTP client, and so the errors, vary with its version
            self._failure = error

    def download(self, file: str) -> Path | None:
        """The file's local copy, or None if the model has no such file."""
        cache_only = self._failure is not None
        try:
            return Path(self._hub.hf_hub_download(self._name, file, local_files_only=cache_only))
        except (self._errors.EntryNotFoundError, self._errors.HfHubHTTPError) as error:
            # Without the hub, a model's cached files are taken to be all that it has.
            if cache_only and file != "tokenizer.json":
                return None
            failure = self._failure or error
            status = _status(failure) or _status(failure.__cause__)
            if status == 404 and not isinstance(failure, self._errors.RepositoryNotFoundError):
                return None
            if status in (401, 403, 404):
                raise InputError(
                    f"{self._name!r} is not a local path, and the Hugging Face hub has no such "
                    f"model or refuses access (HTTP {status}). Check the name; for a private or "
                    "gated model, run `hf auth login`."
                ) from failure
            raise InputError(
                f"{self._name!r} is not a local path or in the local cache, and the Hugging Face "
                "hub can't be reached. Check the network and HF_HUB_OFFLINE, or pass a folder."
            ) from failure


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)
