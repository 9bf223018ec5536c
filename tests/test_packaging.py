"""The installed package works away from the repository."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from support import ROOT, run


def call(*command, **more):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **more).stdout


def test_a_wheel_and_a_git_url_install_everything_and_run(needs, servers, tmp_path, monkeypatch):
    uv, git, source = needs(os.environ.get("UV", "uv")), needs("git"), tmp_path / "source"
    listed = call(git, "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in (name for name in listed.splitlines() if (ROOT / name).exists()):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name, follow_symlinks=False)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "test"]):
        call(git, *command, cwd=source)

    call(uv, "build", "-q", "--out-dir", tmp_path / "dist", cwd=source)  # through the sdist
    [wheel] = (tmp_path / "dist").glob("*.whl")
    wanted = {
        f"onnx_parity/{path.relative_to(source).as_posix().removeprefix('src/onnx_parity/')}"
        for folder in ("src/onnx_parity", "flows", "tasks", "configs")
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    assert {n for n in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in n} == wanted

    # The locked versions of what the package declares, and nothing of the dev group.
    call(
        uv, "export", "-q", "--frozen", "--no-hashes", "--no-emit-project", "-o", "pins", cwd=source
    )
    call(uv, "venv", "-q", "--no-project", "--python", sys.executable, "venv")
    install = (uv, "pip", "install", "-q", "--python", tmp_path / "venv", "-c", source / "pins")
    for origin in (f"git+{source.as_uri()}", wheel):
        call(*install, "--reinstall-package", "onnx-parity", origin, cwd=tmp_path)
        [packages] = tmp_path.glob("venv/lib/*/site-packages")
        assert [name for name in wanted if not (packages / name).exists()] == []
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    outcome = run("-k", "iris", command=tmp_path / "venv/bin/onnx-parity")
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.report["counts"]["known"]  # so the expectations were installed too
