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
    """Return the oldest newer Python that `requirements` install on, or None if none can exist.

    Raise if one would do, and the machine lacks it.
    """
    minors = range(sys.version_info.minor + 1, sys.version_info.minor + 1 + _MOST_AHEAD)
    fitting = []
    for version in (f"3.{minor}" for minor in minors):
        try:
            resolve(requirements, "--no-deps", "--python-version", version, *flags)
        except NoSolutionError:
            continue
        if found := find_python(version):
            return found
        fitting.append(version)
    if fitting:
        raise InstallError(
            f"it needs Python {' or '.join(fitting)}, and this machine has none. Put one on the "
            f"PATH, or run `uv python install {fitting[0]}`, and try again."
        )
    return None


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
