import re
import shlex
from pathlib import Path

import pytest
import unsafe_exports
from support import ROOT, cli

from onnx_parity.results.check import FIELDS
from onnx_parity.suites.loading import load_suite
from onnx_parity.suites.names import PROBES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_page_of_unsafe_exports_is_current():
    assert unsafe_exports.PAGE.read_text() == unsafe_exports.page(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "toml")])
def test_the_suites_in_the_manual_load(text):
    Path("example.toml").write_text(text)
    assert load_suite("example.toml").cases


def test_every_field_and_probe_is_described():
    for page, names in (("results.md", FIELDS), ("catalogue.md", PROBES)):
        text = (ROOT / "docs" / page).read_text()
        assert [name for name in names if f"`{name}`" not in text] == []


def test_the_commands_of_the_readme_work(servers):
    lines = "".join(blocks(ROOT / "README.md", "sh")).splitlines()
    commands = [
        shlex.split(line, comments=True) for line in lines if line.startswith("onnx-parity")
    ]
    assert [cli(*command[1:]).code for command in commands] == [0, 0]
