"""Put uv into a private folder: `python fetch_uv.py VERSION FOLDER` makes FOLDER/bin/uv."""

import importlib.util
import subprocess
import sys
from pathlib import Path


def pip_command(folder: Path) -> list[str]:
    """Return a way to call pip, which knows the user's index, proxy and certificates."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    helper = folder.with_name("pip")
    if subprocess.run([sys.executable, "-m", "venv", str(helper)], check=False).returncode:
        sys.exit(
            "This Python has neither pip nor venv, so uv cannot be fetched. Install one of "
            "them (on Debian: apt-get install python3-venv) or put uv on PATH."
        )
    return [str(helper / "bin" / "python"), "-m", "pip"]


def main(version: str, folder: str) -> None:
    print(f"Fetching uv {version} into {folder} ...", flush=True)
    install = ["install", "-qq", "--upgrade", "--target", folder, f"uv=={version}"]
    if subprocess.run([*pip_command(Path(folder)), *install], check=False).returncode:
        sys.exit("pip could not fetch uv. Check the network, or put uv on PATH.")


if __name__ == "__main__":
    main(*sys.argv[1:])
