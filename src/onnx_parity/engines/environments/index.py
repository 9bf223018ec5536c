"""Queries the package index through uv, with the user's own uv or pip settings."""

import configparser
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from onnx_parity.core.errors import ParityError, redact

_SECONDS = 900
# The uv environment variables equivalent to each pip setting. We set the first.
_FROM_PIP = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "find-links": ("UV_FIND_LINKS",),
    "cert": ("SSL_CERT_FILE",),
}


class InstallError(ParityError):
    """An environment cannot be made, or does not work."""


class NoSolutionError(InstallError):
    """The index was reached, and has no releases that meet the requirements."""


def uv(*arguments: object, given: str = "", python: str | Path = sys.executable) -> str:
    from uv import find_uv_bin

    settings = _pip_settings()
    flags = ["--python", str(python), "--quiet", "--color", "never", "--only-binary", ":all:"]
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        flags.append("--no-index")
    try:
        done = subprocess.run(
            [find_uv_bin(), "pip", *map(str, arguments), *flags],
            input=given,
            capture_output=True,
            text=True,
            timeout=_SECONDS,
            env=_for_uv(settings) | dict(os.environ),
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InstallError(f"uv did not run to its end: {error}") from None
    if done.returncode:
        said = " ".join(redact(done.stderr).split()).removeprefix("error: ")
        raise (NoSolutionError if "No solution" in said else InstallError)(said)
    return done.stdout


def _pip_settings() -> dict[str, str]:
    """Read pip's configuration, which uv ignores but where many users set their mirror."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    files: list[str | Path] = [
        "/etc/xdg/pip/pip.conf",
        "/etc/pip.conf",
        Path.home() / ".pip/pip.conf",
    ]
    files += [config / "pip/pip.conf", Path(sys.prefix, "pip.conf")]
    own = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser()
    try:
        parser.read([] if own == os.devnull else [*files, own])
    except (configparser.Error, UnicodeDecodeError) as error:
        raise InstallError(f"pip's configuration cannot be read: {redact(str(error))}") from None
    sections = [parser[name] for name in ("global", "install") if parser.has_section(name)]
    variables = {n[4:].lower(): value for n, value in os.environ.items() if n.startswith("PIP_")}
    return {k.replace("_", "-"): v for found in (*sections, variables) for k, v in found.items()}


def _for_uv(settings: dict[str, str]) -> dict[str, str]:
    found = {}
    for key, names in _FROM_PIP.items():
        if settings.get(key) and not any(name in os.environ for name in names):
            separator = "," if key == "find-links" else " "
            found[names[0]] = (
                settings[key] if key == "cert" else separator.join(settings[key].split())
            )
    if "UV_EXTRA_INDEX_URL" in found:
        found["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # as pip treats these very indexes
    return found


def resolve(
    requirements: Sequence[str],
    *flags: str,
    preferred: Sequence[str] = (),
    python: str = sys.executable,
) -> list[str]:
    """Return a pin for each package. Those in `preferred` stay unless a conflict names them.

    They are constraints, since uv can pass over mere preferences where there are several indexes.
    """
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        kept = Path(scratch, "kept.txt")
        kept.write_text("\n".join(preferred))
        plain = ("--no-header", "--no-annotate", "--constraint", kept.as_uri())
        try:
            pins = uv("compile", "-", *plain, *flags, given="\n".join(requirements), python=python)
        except NoSolutionError as error:
            named = set(re.findall(r"[\w.-]+==[\w.!+]*\w", str(error)))
            if not named & set(preferred):
                raise
            return resolve(
                requirements, *flags, preferred=sorted(set(preferred) - named), python=python
            )
        return re.findall(r"^[\w.-]+==\S+", pins, re.MULTILINE)


def releases_between(package: str, low: Version, high: Version) -> tuple[list[str], list[str]]:
    """Return the releases that have a wheel for this machine, oldest first, and those without.

    uv has no command that lists releases, so it is asked for the newest below each one in turn.
    """
    found = [high]
    absent: set[Version] = set()
    while True:
        try:
            [pin] = resolve([f"{package}>={low},<{found[-1]}"], "--no-deps")
        except NoSolutionError:
            older = low
        else:
            older = Version(next(iter(Requirement(pin).specifier)).version)
        absent |= _refused_between(package, older, found[-1])
        if older <= low:
            return [str(version) for version in found[:0:-1]], list(map(str, sorted(absent)))
        found.append(older)


def _refused_between(package: str, low: Version, high: Version) -> set[Version]:
    """Return the releases in this range that uv's error message lists as unusable."""
    try:
        resolve([f"{package}>{low},<{high}"], "--no-deps")
    except InstallError as error:
        versions = set()
        for text in re.findall(r"[=<>]=(\d[\w.!+]*\w)", str(error)):
            try:
                versions.add(Version(text))
            except InvalidVersion:
                continue
        return {version for version in versions if low < version < high}
    return set()
