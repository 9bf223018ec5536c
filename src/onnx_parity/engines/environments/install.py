"""Builds environments: folders that a worker puts first on its path to override packages.

Each holds only the packages that differ: a runtime, say, and NumPy only if that must change too.
Releases that need a newer Python get a whole virtual environment instead.
"""

import functools
import hashlib
import importlib
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from onnx_parity.core.errors import describe
from onnx_parity.core.releases import build_of
from onnx_parity.core.settings import home
from onnx_parity.engines.environments.index import InstallError, NoSolutionError, resolve, uv
from onnx_parity.engines.environments.pythons import python_for
from onnx_parity.engines.processes.child import NativeFaultError
from onnx_parity.engines.processes.worker import OTHER_PYTHON, Worker

# Packages that must stay compatible with one whose version changes, when used together.
BUILD_STACK = ("scikit-learn", "skl2onnx", "onnx", "onnxruntime")
_PYTHON, _OWN_CODE = "bin/python", Path(__file__).parents[2]
_MODULES = {
    "scikit-learn": "sklearn",
    "protobuf": "google.protobuf",
    "onnxruntime-gpu": "onnxruntime",
    "xgboost-cpu": "xgboost",
}
# These set no upper bounds. A release before each limit gets packages of its time.
_FITTING = {
    "xgboost": {
        "2.1.4": {"scikit-learn": "1.5.2"},  # later ones ask its estimators for tags
        "3.1": {},
        "3.2": {"pandas": "2.3.3"},  # it takes a DataFrame of pandas 3 for an array
    },
    "scikit-learn": {
        "1.4.2": {"numpy": "1.26.4", "scipy": "1.13.1", "pandas": "2.2.3"},
        "1.6": {"numpy": "2.1.3", "scipy": "1.14.1", "pandas": "2.2.3"},
        "1.8": {"pandas": "2.3.3"},
    },
    "numpy": {"2": {"pyarrow": "17.0.0"}},
}


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def by_package(requirements: Sequence[str]) -> dict[str, str]:
    """Key requirements by their package. Its builds for the CPU and the GPU count as one."""
    return {_name(text).removesuffix("-cpu").removesuffix("-gpu"): text for text in requirements}


def versions_in(pins: Sequence[str]) -> dict[str, str]:
    return {_name(pin): pin.partition("==")[2] for pin in pins if _is_pin(pin)}


def _is_pin(requirement: str) -> bool:
    parsed = Requirement(requirement)
    operators = [(s.operator, s.version.endswith("*")) for s in parsed.specifier]
    return operators == [("==", False)] and not parsed.extras and not parsed.marker


@functools.cache
def _installed() -> list[str]:
    found = {canonicalize_name(d.name): d.version for d in metadata.distributions() if d.name}
    return sorted(f"{name}=={version}" for name, version in found.items())


def pinned(requirements: Sequence[str], prereleases: bool, beside: Sequence[str] = ()) -> list[str]:
    """Pin the newest releases that meet `requirements`, and any dependency that must change."""
    named = set(map(_name, requirements))
    pins = _resolved(requirements, prereleases, beside)[1]
    return [pin for pin in pins if _name(pin) in named or pin not in _installed()]


def _resolved(
    requirements: Sequence[str], prereleases: bool, beside: Sequence[str]
) -> tuple[str | None, list[str]]:
    """Return the newer Python that is needed, if one is, and a pin for each package."""
    named = set(map(_name, requirements))
    flags = ["--prerelease=allow"] if prereleases else []
    flags += [f"--refresh-package={_name(r)}" for r in requirements if not _is_pin(r)]
    kept = [pin for pin in _installed() if _name(pin) not in named]

    def with_others(names: Sequence[str]) -> list[str]:
        """A build for the GPU or the CPU stands in for the plain one."""
        return list((by_package(names) | by_package(requirements)).values()) + list(requirements)

    try:
        try:
            return None, resolve(with_others(beside), *flags, preferred=kept)
        except NoSolutionError:
            if (python := python_for(requirements, *flags)) is None:
                raise
        return python, resolve(with_others(_of_a_worker()), *flags, preferred=kept, python=python)
    except InstallError as error:
        raise _setup_error(requirements, error) from None


def _of_a_worker() -> list[str]:
    """Return our dependencies and the extras that are installed, each by the name of its build."""
    names = {_name(text) for text in metadata.requires("onnx-parity") or ()} - {"prefect"}
    return [build.name for name in sorted(names) if (build := build_of(name))]


def exact_pins(requirements: Sequence[str], prereleases: bool, beside: Sequence[str]) -> list[str]:
    """Return `requirements` if all are exact pins, else resolve them to pins."""
    is_exact = all(map(_is_pin, requirements))
    return list(requirements) if is_exact else pinned(requirements, prereleases, beside)


def with_fitting_releases(requirements: Sequence[str], prereleases: bool) -> list[str]:
    """Add what an older XGBoost, scikit-learn or NumPy needs, unless it is named."""
    found = list(requirements)
    for package, by_limit in _FITTING.items():
        named = set(map(_name, found))
        if build := next((name for name in (package, f"{package}-cpu") if name in named), None):
            release = Version(versions_in(exact_pins(found, prereleases, BUILD_STACK))[build])
            fitting = next((own for limit, own in by_limit.items() if release < Version(limit)), {})
            found += [f"{name}=={pin}" for name, pin in fitting.items() if name not in named]
    return found


def make(
    requirements: Sequence[str], prereleases: bool = False, beside: Sequence[str] = ()
) -> Path:
    """Create or find the environment's folder. A cached one with exact pins needs no index."""
    requirements, installed = exact_pins(requirements, prereleases, beside), _installed()
    key = repr((sorted(requirements), list(beside), sys.version_info[:2], installed, _OWN_CODE))
    name = f"{min(map(_name, requirements))}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    folder, draft = home("environments") / name, home("environments") / f"{name}.partial"
    with FileLock(folder.with_name(f"{name}.lock")):
        if not folder.is_dir():
            python, pins = _resolved(requirements, prereleases, beside)
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                if python:
                    _fill_virtual_environment(draft, python, pins)
                elif wanted := [pin for pin in pins if pin not in installed]:
                    uv("install", "--no-deps", "--compile-bytecode", "--target", draft, *wanted)
            except InstallError as error:
                raise _setup_error(requirements, error) from None
            draft.rename(folder)
    return folder


def _fill_virtual_environment(folder: Path, python: str, pins: Sequence[str]) -> None:
    """onnx-parity itself is linked, so that the worker runs the same code as its supervisor."""
    subprocess.run([python, "-I", "-m", "venv", "--without-pip", folder], check=True)
    uv("install", "--no-deps", *pins, python=folder / _PYTHON)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "onnx_parity").symlink_to(_OWN_CODE)
    version = metadata.version("onnx-parity")
    (facts := packages / f"onnx_parity-{version}.dist-info").mkdir()
    (facts / "METADATA").write_text(f"Name: onnx-parity\nVersion: {version}\n")


def _setup_error(requirements: Sequence[str], error: Exception) -> InstallError:
    return InstallError(
        f"The environment for {' '.join(requirements)} cannot be made: {describe(error, 400)}"
    )


def settings_for(folder: Path) -> dict[str, str]:
    """Return the variables that put a process in the environment."""
    if (folder / "pyvenv.cfg").exists():  # compiling all of it beforehand would take minutes
        return {OTHER_PYTHON: str(folder / _PYTHON), "PYTHONDONTWRITEBYTECODE": ""}
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


def verify(folder: Path, requirements: Sequence[str], modules: Sequence[str]) -> None:
    """Check, inside a worker, that the required releases are the ones that get imported."""
    for requirement in map(Requirement, requirements):
        name = canonicalize_name(requirement.name)
        version = metadata.version(name)
        if not requirement.specifier.contains(version, prereleases=True):
            raise InstallError(f"{name} {version} is what loads, and not {requirement}.")
    try:
        for module in modules:
            importlib.import_module(module)
    except Exception as error:
        raise _setup_error(requirements, error) from None
    for name in (canonicalize_name(d.name) for d in metadata.distributions(path=[str(folder)])):
        module = _MODULES.get(name, name.replace("-", "_"))
        file = getattr(sys.modules.get(module), "__file__", None)
        if file and not Path(file).is_relative_to(folder):
            raise InstallError(f"{name} loads from {file}, and not from its environment.")


def verify_in_worker(
    worker: Worker, folder: Path, requirements: Sequence[str], modules: Sequence[str]
) -> None:
    """Run `verify` in `worker`. A crash or timeout there raises `InstallError`."""
    try:
        worker.call(verify, folder, requirements, modules)
    except NativeFaultError as fault:
        raise InstallError(f"The environment for {' '.join(requirements)} {fault}") from None
