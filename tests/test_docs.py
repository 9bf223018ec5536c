import re
import shlex
from pathlib import Path

import joblib
import numpy as np
import onnx
import pytest
import unsafe_exports
from sklearn.linear_model import Ridge
from support import ROOT, cli

from onnx_parity.cli.parsers import parsers
from onnx_parity.core.results.check import FIELDS
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.core.suites.names import PROBES
from onnx_parity.frameworks.sklearn.conversion import export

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


def commands_of(page):
    lines = (line.strip() for line in "".join(blocks(page, "sh")).splitlines())
    return [shlex.split(line, comments=True) for line in lines if line.startswith("onnx-parity")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_of(page)], ids=lambda p: p.name
)
def test_the_commands_parse(page):
    for command in commands_of(page):
        assert parsers()[0].parse_args(command[1:]).command == command[1]


@pytest.mark.e2e
def test_the_commands_that_need_no_fleet_work(servers):
    """test_fleet.py runs those that do, and test_check.py the registered model's."""
    rows = np.random.default_rng(0).normal(size=(30, 2)).astype("f")
    ridge = Ridge().fit(rows, rows.sum(axis=1))
    joblib.dump(ridge, "model.joblib")
    np.savetxt("rows.csv", rows, delimiter=",")
    for name in ("model", "before", "after"):
        onnx.save(export(ridge, rows, "ridge", {}), f"{name}.onnx")
    pages = [ROOT / name for name in ("README.md", "docs/outside-tools.md", "docs/storage.md")]
    commands = [command for page in pages for command in commands_of(page)]
    assert [cli(*command[1:]).code for command in commands] == [0] * 7
