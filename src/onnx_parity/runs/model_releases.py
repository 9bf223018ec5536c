"""Chooses the releases that a user's model runs under."""

import functools

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from onnx_parity.core.releases import MODEL_PACKAGES, TRAINING_LIBRARIES, build_of
from onnx_parity.core.suites.schema import OwnModel, Suite
from onnx_parity.engines.environments.index import InstallError
from onnx_parity.engines.environments.install import by_package, versions_in

_FIRST_CPU_BUILD = Version("2.1.1")  # of XGBoost, which spares 300 MB of CUDA libraries


def asked_for(model: OwnModel, suite: Suite) -> dict[str, str]:
    """The model's own come first. In an upgrade the suite's do, being what is tried."""
    theirs, own = by_package(suite.requirements), by_package(model.requirements)
    return own | theirs if suite.against_installed else theirs | own


def logged_with(model: OwnModel, suite: Suite) -> dict[str, str]:
    """Return those of a model's logged requirements that it may have.

    Installing a package lets its code run, so any but the usual ones needs `trust`.
    """
    listed = suite.logged[model.case].requirements if model.case in suite.logged else []
    return {
        name: _usual_build(text)
        for name, text in by_package(listed).items()
        if name in MODEL_PACKAGES or (model.trust and name not in _packages_of_a_worker())
    }


def choices_for(model: OwnModel, suite: Suite) -> list[list[str]]:
    """Return sets of requirements, of which the first that installs is used.

    The first has all that the model was logged with. Then go the packages that this machine
    lacks, since MLflow lists many that a model never imports. If the suite replaces a logged
    release, NumPy, SciPy and pandas may at last follow that.
    """
    asked, logged = asked_for(model, suite), logged_with(model, suite)
    if all(is_installed(text) for name, text in logged.items() if name not in asked):
        return [list(asked.values())]
    present = {n: text for n, text in logged.items() if n in MODEL_PACKAGES or build_of(n)}
    choices = [logged, present]
    if asked.keys() & set(MODEL_PACKAGES):
        followers = set(MODEL_PACKAGES) - set(TRAINING_LIBRARIES)
        choices.append({name: text for name, text in present.items() if name not in followers})
    merged = (tuple((own | asked).values()) for own in choices)
    return list(map(list, dict.fromkeys(merged)))


def require_supported(requirements: list[str]) -> None:
    """An older scikit-learn keeps other values in its trees, so a right model would fail."""
    if Version(pin := versions_in(requirements).get("scikit-learn", "1.4")) < Version("1.4"):
        raise InstallError(
            f"onnx-parity does not run on scikit-learn {pin}. Fit it again on 1.4 or later."
        )


def is_installed(text: str) -> bool:
    [name] = by_package([text])
    build = build_of(name)
    return build is not None and Requirement(text).specifier.contains(build.version, True)


def _usual_build(text: str) -> str:
    pin, build = versions_in([text]).get("xgboost"), build_of("xgboost")
    is_cpu = pin and build and canonicalize_name(build.name) == "xgboost-cpu"
    return f"xgboost-cpu=={pin}" if pin and is_cpu and Version(pin) >= _FIRST_CPU_BUILD else text


@functools.cache
def _packages_of_a_worker() -> set[str]:
    """Return onnx-parity and all that it depends on, which must stay as they are."""
    found, waiting = {"prefect"}, ["onnx-parity"]  # no worker imports Prefect, or what that needs
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found and (build := build_of(name)):
            found.add(name)
            needs = map(Requirement, build.requires or ())
            waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return found
