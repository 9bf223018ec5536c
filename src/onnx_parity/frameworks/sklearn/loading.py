"""Loads an estimator from a skops, joblib or pickle file."""

import contextlib
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import joblib
import sklearn
from sklearn.exceptions import InconsistentVersionWarning, NotFittedError
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.utils.validation import check_is_fitted

from onnx_parity.core.errors import UsageError, describe
from onnx_parity.core.plugins import TRUST, install_command
from onnx_parity.frameworks.boosting.libraries import LIBRARIES
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.other_releases import OtherRelease, ReleaseCheck
from onnx_parity.frameworks.sklearn.parts import front_and_last

_OLDEST, _NEWEST = (1, 4), (1, 10)  # that onnx-parity runs beside
_CHUNK_BYTES, _OVERLAP = 1 << 24, 64


class NotLoadedError(UsageError):
    """Unpickling failed, as it often does for a file of another release."""


def load_estimator(path: Path, location: str, trusted: bool) -> Any:
    try:
        return _load(path, location, trusted)
    except UsageError:
        raise
    except Exception as error:
        raise _not_loaded(location, error) from error


@contextlib.contextmanager
def noting_release(path: Path, check: ReleaseCheck) -> Iterator[None]:
    """Tell `check` if another scikit-learn saved the estimators that the block loads."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InconsistentVersionWarning)
        try:
            yield
        except UsageError:
            pattern = re.compile(rb"_sklearn_version.{1,8}?(\d+\.\d+\.\d+)", re.DOTALL)
            if found := next(filter(None, map(pattern.search, _contents(path))), None):
                check.add(_other_release(found[1].decode()))
            raise
        finally:
            others = (w.message for w in caught if w.category is InconsistentVersionWarning)
            for release in dict.fromkeys(vars(w)["original_sklearn_version"] for w in others):
                check.add(_other_release(release))


def _other_release(release: str) -> OtherRelease | None:
    """Releases that differ only in their patch number are taken to answer alike."""
    saved, running = (
        tuple(map(int, re.findall(r"\d+", text)[:2])) for text in (release, sklearn.__version__)
    )
    if saved == running:
        return None
    reason = (
        f"It was saved by scikit-learn {release}, and this is {sklearn.__version__}, "
        "which may answer otherwise."
    )
    if not _OLDEST <= saved <= _NEWEST:
        reason += " onnx-parity runs only 1.4 to 1.10, so fit it again, or choose one to trust."
        release = "1.4.2" if saved < _OLDEST else "1.10.0"
    return OtherRelease("scikit-learn", reason, f"scikit-learn=={release}", is_doubt=True)


def words_in(path: Path, words: Collection[bytes]) -> set[bytes]:
    """Return those of some short words that a saved estimator holds, without loading it."""
    return {word for chunk in (_contents(path) if words else ()) for word in words if word in chunk}


def _contents(path: Path) -> Iterator[bytes]:
    """Yield the unpacked bytes of a file in overlapping parts, as far as they can be read."""
    damage = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
    with contextlib.suppress(*damage):  # loading reports it
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())
            return
        unpacked = joblib.numpy_pickle_utils._validate_fileobject_and_memmap
        with path.open("rb") as raw, unpacked(raw, str(path)) as (plain, _):
            chunk = b""
            while not isinstance(plain, str) and (more := plain.read(_CHUNK_BYTES)):
                yield (chunk := chunk[-_OVERLAP:] + more)


def _not_loaded(location: str, error: Exception) -> UsageError:
    opening = f"Cannot load {location}: {describe(error)}."
    if isinstance(error, ModuleNotFoundError) and error.name in LIBRARIES:
        return UsageError(f"{opening} Run: {install_command(error.name)}")
    if isinstance(error, ImportError | AttributeError):
        return NotLoadedError(
            f"{opening} Install what it needs, name the module of its classes with --plugin, or "
            "give the releases that saved it with --with."
        )
    return NotLoadedError(
        f"{location} is cut short, or is not a skops, joblib or pickle file "
        f"({describe(error, 120)}). Save it again."
    )


def _load(path: Path, location: str, trusted: bool) -> Any:
    if zipfile.is_zipfile(path):
        import skops.io

        doubtful = skops.io.get_untrusted_types(file=path)
        if doubtful and not trusted:
            raise UsageError(
                f"{location} holds types that skops does not trust: {doubtful}. {TRUST}"
            )
        return skops.io.load(path, trusted=doubtful)
    if not trusted:
        raise UsageError(f"{location} is a pickle, and loading a pickle runs its code. {TRUST}")
    return joblib.load(path)  # which reads plain pickles too


def require_fitted(estimator: Any) -> None:
    """Users' own steps may keep no state, or keep it under any name. Their methods will say."""
    name, (front, last) = type(estimator).__name__, front_and_last(estimator)
    steps = [*(step.estimator for step in front), last]
    known = [step for step in steps if hasattr(step, "fit") and not is_users(step)]
    is_own = is_users(last) and not hasattr(last, "__sklearn_is_fitted__")
    if isinstance(last, FeatureHasher | HashingVectorizer):  # older releases want a state of them
        return
    try:
        for own in known[-1:] if is_own else [estimator]:
            check_is_fitted(own)
    except NotFittedError:
        raise UsageError(f"The {name} is not fitted. Call fit first.") from None
    except (AttributeError, TypeError):  # it has no tags; its own methods will say
        return
