"""User-facing errors, and helpers that format third-party exceptions."""

import contextlib
import difflib
import os
import re
from collections.abc import Iterable, Iterator
from typing import Literal

FailureType = Literal["unsupported", "unavailable", "rejected", "error", "crash", "timeout"]

_SECRET_NAME = re.compile(
    r"SECRET|PASSWORD|TOKEN|API_KEY|ACCESS_KEY|AUTH_STRING|WEBHOOK", re.IGNORECASE
)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_SHORTEST_SECRET = 6  # masking "1" or "true" would garble every message


class ParityError(Exception):
    """A problem whose message names the cause and the fix. Shown without a traceback."""

    exit_code = 3
    failure_type: FailureType = "error"
    error_type: str | None = None  # of a worker process: its signal, exit code or exception
    log: str | None = None  # what an outside program printed

    def __init__(self, message: str = "", *, shareable: str | None = None) -> None:
        """A message that may quote a user's rows needs `shareable`: the same without any value."""
        super().__init__(message)
        self.shareable = message if shareable is None else shareable


class UsageError(ParityError):
    """Bad usage or bad input."""

    exit_code = 2


class StoreError(ParityError):
    """The store cannot be read or written. Worth another try."""


class AbsentObjectError(ParityError):
    """The store is reachable, but has no such object."""


class CorruptObjectError(ParityError):
    """A stored object does not match its hash."""


class RowsRefusedError(Exception):
    """A model's or an engine's own code raised on some rows. The cause is that exception."""


class RefusedError(Exception):
    """A step cannot be converted exactly."""

    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(f"{reason} {fix}")
        self.steps: list[str] = []  # the names that lead to it, outermost first
        self.estimator = ""


@contextlib.contextmanager
def asking_a_model() -> Iterator[None]:
    """Mark a call of code that is not ours, so that its refusal is told from a bug of ours."""
    try:
        yield
    except (MemoryError, RowsRefusedError):
        raise
    except Exception as error:
        raise RowsRefusedError(str(error)) from error


def caused_by(error: BaseException, what: str, fix: str = "") -> UsageError:
    """Report another library's error about a user's rows. Only its class is shareable."""
    said, shareable = (
        f"{what}: {reason}" + (fix and f". {fix}")
        for reason in (describe(error, 300), type(root_cause(error)).__name__)
    )
    return UsageError(said, shareable=shareable)


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> str:
    """Return an "Unknown ..." message that suggests the nearest valid name."""

    def likeness(candidate: str) -> float:
        matcher = difflib.SequenceMatcher(None, name.lower(), candidate.lower())
        return matcher.ratio() + matcher.quick_ratio()  # the second forgives swapped letters

    nearest = max(sorted(valid), key=likeness, default=None)
    return f"Unknown {kind} {name!r}." + (f" Did you mean {nearest!r}?" if nearest else "")


def redact(text: str) -> str:
    """Mask credentials in URLs, and the values of environment variables that hold secrets."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name):
            text = text.replace(value, "***")
    return _URL_CREDENTIALS.sub("***@", text)


def root_cause(error: BaseException) -> BaseException:
    """Follow `__cause__` to its end, or to the first `ParityError`."""
    while error.__cause__ is not None and not isinstance(error, ParityError):
        error = error.__cause__
    return error


def describe(error: BaseException, limit: int = 600) -> str:
    """Put an exception's root cause on one line, without secrets or memory addresses."""
    error = root_cause(error)
    text = " ".join(redact(str(error)).split())
    if not isinstance(error, ParityError):
        text = f"{type(error).__name__}: {text}"
    # Messages are stored in bundles, whose hash must not depend on where an object lived.
    text = re.sub(r" at 0x[0-9A-Fa-f]+", "", text)
    return text if len(text) <= limit else text[: limit - 3] + "..."
