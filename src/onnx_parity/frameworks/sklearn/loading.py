"""Loads an estimator from a skops, joblib or pickle file."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

import joblib
from sklearn.exceptions import InconsistentVersionWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from onnx_parity.core.errors import UsageError, describe

_TRUST = "If you trust whoever wrote it, pass --trust, or set `trust = true` in the suite."


def load_estimator(path: Path, location: str, trusted: bool, notes: list[str]) -> Any:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InconsistentVersionWarning)
        try:
            estimator = _load(path, location, trusted)
        except UsageError:
            raise
        except (ImportError, AttributeError) as error:
            raise UsageError(
                f"Cannot load {location}: {describe(error)}. Install what it needs, name the "
                "module of its classes with --plugin, or use the scikit-learn that saved it."
            ) from error
        except Exception as error:
            raise UsageError(
                f"{location} is cut short, or is not a skops, joblib or pickle file "
                f"({describe(error, 120)}). Save it again."
            ) from error
    for warning in (w.message for w in caught if isinstance(w.message, InconsistentVersionWarning)):
        notes.append(
            f"Warning: the estimator was saved by scikit-learn {warning.original_sklearn_version} "
            f"and is run by {warning.current_sklearn_version}, so its own answers may have changed."
        )
        break
    return estimator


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
