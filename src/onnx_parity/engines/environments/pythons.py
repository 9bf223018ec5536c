"""Finds a newer Python on this machine, for releases that do not install on the running one."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from onnx_parity.engines.environments.index import InstallError, NoSolutionError, resolve

_MOST_AHEAD = 4  # minor releases of Python


def python_for(requirements: Sequence[str], *flags: str) -> str | None:
    """Return the oldest newer Python that `requirements` install on, or None if none would help.

    Raise if one would, and the machine lacks it.
    """

    def installs(wanted: Sequence[str], version: str) -> bool:
        try:
            resolve(wanted, "--no-deps", "--python-version", version, *flags)
        except NoSolutionError:
            return False
        return True

    running, *newer = (f"3.{sys.version_info.minor + ahead}" for ahead in range(_MOST_AHEAD + 1))
    if installs(requirements, running):  # so they conflict with each other
        return None
    if not (fitting := [version for version in newer if installs(requirements, version)]):
        for requirement in requirements:  # raise for the one that no Python takes
            if not any(installs([requirement], version) for version in newer):
                resolve([requirement], "--no-deps", *flags)
        return None
    if found := next(filter(None, map(find_python, fitting)), None):
        return found
    raise InstallError(
        f"it needs Python {' or '.join(fitting)}, and this machine has none. Put one on the "
        f"PATH, or run `uv python install {fitting[0]}`, and try again."
    )


def find_python(version: str) -> str | None:
    """Ask uv, which knows the PATH and its own Pythons. pyenv hides those that are not selected."""
    from uv import find_uv_bin

    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = [*os.get_exec_path(), *map(str, pyenv.glob(f"versions/{version}.*/bin"))]
    done = subprocess.run(
        [find_uv_bin(), "python", "find", "--no-project", "--no-python-downloads", version],
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": os.pathsep.join(folders)},
    )
    return shutil.which(done.stdout.strip()) if done.returncode == 0 else None
