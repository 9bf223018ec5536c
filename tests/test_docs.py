"""The manual: its generated parts are current, its links lead somewhere, and its examples run."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import command_reference
import pytest
import supported
import traceable
import unsafe_exports
from support import ROOT, cli

from onnx_parity.cli.parsers import parsers
from onnx_parity.core.results.check import FIELDS
from onnx_parity.core.suites import schema, tools
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.core.suites.names import PROBES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WRITERS = [command_reference, supported, traceable, unsafe_exports]


def blocks(page, languages):
    return re.findall(rf"```({languages})\n(.*?)```", page.read_text(), re.DOTALL)


def by_name(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.mark.parametrize("writer", WRITERS, ids=lambda module: module.__name__)
def test_the_generated_pages_are_current(writer):
    assert writer.PAGE.read_text() == writer.page(), "run `make docs`"


@by_name(PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], file


@pytest.mark.parametrize("text", [text for page in PAGES for _, text in blocks(page, "toml")])
def test_the_suites_in_the_manual_load(text):
    Path("example.toml").write_text(text)
    assert load_suite("example.toml").cases


def test_every_field_probe_and_key_is_described():
    for page, names in (("formats.md", FIELDS), ("catalogue.md", PROBES)):
        text = (ROOT / "docs" / page).read_text()
        assert [name for name in names if f"`{name}`" not in text] == []
    manual = "".join(page.read_text() for page in PAGES)
    tables = (
        schema.SuiteFile,
        schema.OwnModel,
        schema.Cut,
        tools.TargetSpec,
        tools.ReserializerSpec,
    )
    keys = {key for table in tables for key in table.model_fields}
    assert [key for key in keys if not re.search(rf"(?m)[`\[.]{key}\b|^{key} =", manual)] == []


@by_name(PAGES)
def test_the_commands_that_need_a_fleet_or_a_gpu_parse(page):
    for _, text in blocks(page, "text"):
        for line in re.findall(r"(?m)^onnx-parity [a-z].*", text):
            command = shlex.split(line, comments=True)
            assert parsers()[0].parse_args(command[1:]).command == command[1]


@pytest.mark.e2e
@by_name([page for page in PAGES if blocks(page, "sh")])
def test_the_examples_run(page, servers, index):
    """A page's blocks run in order: Python in one interpreter, and a named block as a file."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    loop = "import sys\nfor line in sys.stdin: exec(eval(line)); print('\\nblock done', flush=True)"
    with subprocess.Popen([sys.executable, "-c", loop], **pipes) as python:
        for language, text in blocks(page, "python|sh|toml"):
            if name := re.match(r"# (\S+\.(?:toml|py))\b", text):
                Path(name[1]).write_text(text)
            elif language == "python":
                print(repr(text), file=python.stdin, flush=True)
                assert "block done\n" in iter(python.stdout.readline, ""), text
            for line in text.splitlines() if language == "sh" else ():
                done = cli(*shlex.split(line, comments=True)[1:])
                assert done.code == line.endswith("# exits with 1"), done.out + done.err
