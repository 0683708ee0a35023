"""The package's errors and warnings."""

import inspect
import warnings


class FastTokError(Exception):
    """Base of the errors that this package raises about data, settings and workers.

    Each is also a `ValueError`, `TypeError`, `RuntimeError` or `ImportError`.
    """

    def __str__(self) -> str:
        # Users' texts and file names get into messages.
        return printable(super().__str__())


class InputError(FastTokError, ValueError):
    """A text, file or setting that can't be used. The message says where, and the remedy."""


class InputTypeError(FastTokError, TypeError):
    """An argument or a row of the wrong type."""


class FormatError(FastTokError, ValueError):
    """Something stored is damaged, or was written by a newer release."""


class RuleError(FastTokError, RuntimeError):
    """The user's rule or tokenizer raised; the original error is the cause."""


class WorkerError(FastTokError, RuntimeError):
    """A worker process died."""


class MissingDependency(FastTokError, ImportError):
    """An optional package is needed. The message says what to install."""


class FastTokWarning(UserWarning):
    """The category of every warning from this package."""


def warn(message: str) -> None:
    """Warn, pointing at the nearest caller outside this package and fastai."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("fastai", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), FastTokWarning, stacklevel=level)


def require_version(what: str, found: object, newest: int) -> None:
    """Refuse a stored format that this release doesn't know."""
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise FormatError(
            f"{what} has format version {found!r}, but this release of fastai_fasttok reads "
            f"versions up to {newest}. Upgrade fastai_fasttok."
        )


def printable(text: str) -> str:
    """With control characters spelled as Python does, so that it can't drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
