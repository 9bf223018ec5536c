"""Other releases: targets with requirements, bisect, upgrades and replay. They need an index."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from packaging.version import Version
from sklearn.ensemble import RandomForestClassifier
from support import cli, published, run_steps, suite_file

from onnx_parity.convert.stock import export
from onnx_parity.core.errors import UsageError
from onnx_parity.core.results.check import Link
from onnx_parity.engines.environments.index import InstallError, releases_between
from onnx_parity.engines.environments.install import make, pinned
from onnx_parity.runs.bisect.search import bisect

pytestmark = [pytest.mark.e2e, pytest.mark.usefixtures("workers")]
FOREST = "sklearn/RandomForestClassifier/binary-f32"
KEYS = f"cases = ['{FOREST}']\nreserializers = []\n"


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
    return tmp_path_factory.mktemp("environments")


@pytest.fixture(autouse=True)
def shared_environments(home, environments):
    home.mkdir()
    (home / "environments").symlink_to(environments)


def test_a_bad_release_fails_the_forest_and_is_blamed(index, environments):
    report = run_steps(
        suite_file(f"{KEYS}targets = ['onnxruntime==1.25.1', 'onnxruntime==1.26.0']")
    )
    failing = [check for check in report.checks if check.fails]
    assert {(c.target, c.blame) for c in failing} == {("onnxruntime==1.26.0", "runtime")}
    assert {c.status for c in report.checks if c.target == "onnxruntime==1.25.1"} == {"pass"}
    assert report.run.target_versions["onnxruntime==1.26.0"] == {"onnxruntime": "1.26.0"}
    folder = Path(failing[0].explanation["reproduction"])
    assert "onnxruntime==1.26.0" in (folder / "requirements.txt").read_text()
    assert {path.name.partition("-")[0] for path in environments.glob("*/*.dist-info")} == {
        "onnxruntime"
    }


@pytest.mark.slow
def test_bisect_names_the_first_bad_release_of_a_file(index):
    rows = np.random.default_rng(0).normal(size=(200, 4)).astype("f")
    forest = RandomForestClassifier(15, max_depth=5, random_state=0).fit(rows, rows.sum(axis=1) > 0)
    onnx.save(export(forest, rows, "forest", {}), "forest.onnx")
    ends = ("--package", "onnxruntime", "--good", "1.22.1", "--bad", "1.27.0")
    outcome = cli("bisect", "forest.onnx", *ends, "--json", "report.json")
    assert outcome.code == 0, outcome.err
    assert (outcome.report["last_good"], outcome.report["first_bad"]) == ("1.25.1", "1.26.0")
    assert "Pin onnxruntime<=1.25.1" in outcome.out


@pytest.mark.slow
def test_bisect_takes_a_case_or_a_bundle(index, home):
    [case] = run_steps(suite_file(KEYS)).cases
    for subject in (FOREST, case.bundle):
        ends = ("--package", "onnxruntime", "--good", "1.25.1", "--bad", "1.26.0")
        outcome = cli("bisect", subject, *ends)
        assert "The first bad release is onnxruntime 1.26.0" in outcome.out, outcome.err


def test_the_search_follows_one_failure_and_steps_over_the_rest():
    link = Link("case", "export")

    def trial(release):
        if release == "5":
            raise InstallError("no wheel")
        other = link.check("zeros", "fail" if release in "12" else "pass", "")
        if release == "4":
            return [link.whole("error", "does not load")]
        return [other, link.check("data", "fail" if release >= "6" else "pass", "", rows=1)]

    def search(good, bad):
        return bisect(good, bad, lambda: (list("234567"), ["2.5"]), trial, lambda *_: None)

    outcome = search("1", "8")
    assert (outcome.last_good, outcome.first_bad, set(outcome.skipped)) == (
        "3",
        "6",
        {"2.5", "4", "5"},
    )
    with pytest.raises(UsageError, match="Nothing fails on 3"):
        search("1", "3")
    with pytest.raises(UsageError, match="does not pass on 6"):
        search("6", "8")


def wheel(version, tag="py3-none-any", name="sample", needs=None):
    Path("wheels").mkdir(exist_ok=True)
    with zipfile.ZipFile(f"wheels/{name}-{version}-{tag}.whl", "w") as archive:
        info = f"{name}-{version}.dist-info"
        archive.writestr("sample.py", "")
        archive.writestr(
            f"{info}/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            + f"Requires-Dist: {needs}\n" * bool(needs),
        )
        archive.writestr(
            f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
        )
        archive.writestr(f"{info}/RECORD", "")


def test_the_users_index_settings_count(monkeypatch):
    for version in ("1.0", "1.1", "1.3", "2.0", "2.1rc1"):
        wheel(version)
    wheel("1.2", "cp27-cp27m-win32")
    Path("pip.conf").write_text(
        f"[global]\nno-index = true\nfind-links = {Path('wheels').absolute()}"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    assert releases_between("sample", Version("1.0"), Version("2.0")) == (["1.1", "1.3"], ["1.2"])
    assert [pinned(["sample"], early) for early in (False, True)] == [
        ["sample==2.0"],
        ["sample==2.1rc1"],
    ]
    folder = make(["sample"])
    Path("pip.conf").write_text("[global]\nno-index = true")
    assert make(["sample==2.0"]) == folder


def test_other_packages_change_only_if_they_must(monkeypatch):
    wheel("1", needs="numpy")
    wheel("2", needs="numpy>=99")
    for version in (np.__version__, "99"):
        wheel(version, name="numpy")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("UV_FIND_LINKS", str(Path("wheels").absolute()))
    monkeypatch.setenv("UV_INDEX_STRATEGY", "unsafe-best-match")
    assert pinned(["sample==1"], False) == ["sample==1"]
    assert pinned(["sample==2"], False) == ["numpy==99", "sample==2"]


def test_an_environment_that_cannot_be_made_is_missing(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    for keys in ("targets = ['onnxruntime==0.0.7']", "requirements = ['skl2onnx==0.0.7']"):
        report = run_steps(suite_file(KEYS + keys))
        assert report.verdict == "incomplete"
        assert "cannot be made" in next(c.message for c in report.checks if c.status == "missing")


def test_an_upgrade_reports_only_what_it_changes(index):
    keys = f"extends = 'upgrades'\ncases = ['{FOREST}', 'sklearn/RandomForestRegressor/f32']\n"
    keys += "targets = []\nreserializers = []\nbuiltin_expectations = false\n"
    report = run_steps(suite_file(f"{keys}requirements = ['onnxruntime==1.26.0']"))
    assert {(c.case, c.change) for c in report.checks if c.fails} == {(FOREST, "new")}
    assert {c.blame for c in report.checks if c.fails and c.inputs == "data"} == {"runtime"}
    nan = next(
        c for c in report.checks if c.id.endswith("Regressor/f32:export:ort-cpu:missing-values")
    )
    assert (nan.status, nan.change) == ("known", "unchanged")
    assert list(report.changes.versions) == ["onnxruntime"]


def test_a_replay_tells_the_runtime_from_the_converter(index):
    def night(more=""):
        text = f"name = 'n'\n{KEYS}targets = []\nprobes = []\n{more}\n[replay]\nnights = 1"
        return published(run_steps(suite_file(text)))

    first = night()
    assert [check.stage for check in first.checks] == ["export"]
    assert [(c.stage, c.status) for c in night().checks] == [("export", "pass"), ("replay", "pass")]
    for _ in range(2):  # by the second night the good bundle is older than `nights`
        replayed = night("requirements = ['onnxruntime==1.26.0']").checks[-1]
        assert (replayed.stage, replayed.status, replayed.blame) == ("replay", "fail", "runtime")
    assert replayed.change == "failing"
    assert cli("accept", "-k", ":replay:", "--reason", "seen", "--to", "seen.toml").code == 0
    assert 'onnxruntime = ">=1.26.0"' in Path("seen.toml").read_text()
    assert night().counts == {"pass": 2}  # a runtime that is fixed is not blamed
