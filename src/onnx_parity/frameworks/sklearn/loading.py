"""Loads an estimator from a skops, joblib or pickle file."""

import contextlib
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import joblib
import sklearn
from sklearn.exceptions import InconsistentVersionWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from onnx_parity.core.errors import UsageError, describe
from onnx_parity.frameworks.boosting.libraries import MODULES, install_command

_TRUST = "If you trust whoever wrote it, pass --trust, or set `trust = true` in the suite."


def load_estimator(path: Path, location: str, trusted: bool, notes: list[str]) -> Any:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InconsistentVersionWarning)
        try:
            estimator = _load(path, location, trusted)
        except UsageError:
            raise
        except Exception as error:
            raise _not_loaded(location, error, _saved_by(path, caught)) from error
    if release := _saved_by(path, caught, is_loaded=True):
        notes.append(
            f"Warning: the estimator was saved by scikit-learn {release} and is run by "
            f"{sklearn.__version__}, so its own answers may have changed. {_fix(release)}"
        )
    return estimator


def _saved_by(
    path: Path, caught: list[warnings.WarningMessage], *, is_loaded: bool = False
) -> str | None:
    """Return the scikit-learn that saved a file, if that is another one."""
    others = (w.message for w in caught if isinstance(w.message, InconsistentVersionWarning))
    if warning := next(others, None):
        return str(warning.original_sklearn_version)
    if is_loaded:
        return None
    with contextlib.suppress(Exception), path.open("rb") as raw:
        file = joblib.numpy_pickle_utils._validate_fileobject_and_memmap(raw, str(path))
        with file as (plain, _):
            found = re.search(rb"_sklearn_version.{1,8}?(\d+\.\d+\.\d+)", plain.read(), re.DOTALL)
        return found[1].decode() if found and found[1].decode() != sklearn.__version__ else None
    return None


def _fix(release: str) -> str:
    return f"Pass --with scikit-learn=={release}, or set `requirements` in the suite's model."


def _not_loaded(location: str, error: Exception, release: str | None) -> UsageError:
    opening = f"Cannot load {location}: {describe(error)}."
    if isinstance(error, ModuleNotFoundError) and error.name in MODULES:
        return UsageError(f"{opening} Run: {install_command(error.name)}")
    if release:
        return UsageError(f"{opening} It was saved by scikit-learn {release}. {_fix(release)}")
    if isinstance(error, ImportError | AttributeError):
        return UsageError(
            f"{opening} Install what it needs, name the module of its classes with --plugin, or "
            "give the releases that saved it with --with."
        )
    return UsageError(
        f"{location} is cut short, or is not a skops, joblib or pickle file "
        f"({describe(error, 120)}). Save it again."
    )


def _load(path: Path, location: str, trusted: bool) -> Any:
    if zipfile.is_zipfile(path):
        import skops.io

        doubtful = skops.io.get_untrusted_types(file=path)
        if doubtful and not trusted:
            raise UsageError(
                f"{location} holds types that skops does not trust: {doubtful}. {_TRUST}"
            )
        return skops.io.load(path, trusted=doubtful)
    if not trusted:
        raise UsageError(f"{location} is a pickle, and loading a pickle runs its code. {_TRUST}")
    return joblib.load(path)  # which reads plain pickles too


def require_fitted(estimator: Any) -> None:
    name = type(estimator).__name__
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise UsageError(f"The {name} is not fitted. Call fit first.") from None
    except (AttributeError, TypeError):  # it has no tags; its own methods will say
        return
