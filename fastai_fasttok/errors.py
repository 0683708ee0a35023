"""The package's errors and warnings."""

import inspect
import warnings


class FastTokError(Exception):
    """The base class of this package's errors about data, settings and worker processes.

    Each error is also a `ValueError`, `TypeError`, `RuntimeError` or `ImportError`, so code that
    catches those keeps working. The subclasses are in `fastai_fasttok.errors`.
    """

    def __str__(self) -> str:
        # Messages quote users' texts and file names, which may hold control characters.
        return printable(super().__str__())


class InputError(FastTokError, ValueError):
    """A text, file or setting can't be used. The message says where it is and what to do."""


class InputTypeError(FastTokError, TypeError):
    """An argument or a row has the wrong type."""


class FormatError(FastTokError, ValueError):
    """A stored file or pickle is damaged, or was written by a newer release."""


class RuleError(FastTokError, RuntimeError):
    """Your rule or `tok_func` raised an error (the `__cause__`), or returned the wrong type."""


class WorkerError(FastTokError, RuntimeError):
    """A worker process died."""


class MissingDependency(FastTokError, ImportError):
    """An optional package is not installed. The message says what to install."""


class FastTokWarning(UserWarning):
    """The category of every warning from this package, for use with `warnings.filterwarnings`."""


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
    """Escape control characters as `repr` does, so that the text can't control a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
