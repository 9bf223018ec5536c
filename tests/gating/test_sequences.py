"""In random sequences, the gate opens only for a file that passed and has not failed since."""

import random
import re
from dataclasses import dataclass

import mlflow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from outage import DOWN
from registry import ONLY_THESE, ROWS, register, ridge, sha256, tags, wrong_on_the_last_row
from support import run_steps, suite_file

import onnx_parity
from onnx_parity.cli import check
from onnx_parity.reporting.gating.gate import OPEN, File, decide
from onnx_parity.reporting.gating.records import Record
from onnx_parity.reporting.gating.standing import shown, with_added
from onnx_parity.runs.publishing import unpublished
from onnx_parity.runs.publishing.publish import PublishError, publish_run
from onnx_parity.runs.store.objects import Store

SIZES = {"few.csv": 3, "rows.csv": 80, "more.csv": 160}  # each holds the rows of those before it
ALIAS = "champion"


@dataclass(frozen=True)
class Event:
    """What a command found about one file, by its own exit code and flags."""

    run: str
    source: str
    sha256: str
    rows: int
    has_failed: bool
    is_plain: bool


def may_open(events, published, source, file):
    own = [event for event in events if (event.source, event.sha256) == (source, file)]
    passes = [(n, e.rows) for n, e in enumerate(own) if e.is_plain and not e.has_failed]
    failures = [(n, e.rows) for n, e in enumerate(own) if e.has_failed and e.run in published]
    return bool(passes) and all(
        any(later > n and more >= rows for later, more in passes) for n, rows in failures
    )


class Team:
    def __init__(self, name, command, monkeypatch, seed):
        self.name, self.command, self.monkeypatch = name, command, monkeypatch
        self.random, self.client = random.Random(seed), mlflow.MlflowClient()
        self.events, self.twins, self.files = [], {}, []
        model, other = ridge(1 + seed / 100), ridge(90 + seed)  # no other seed has their files
        self.sources = [register(name, model), register(name, other)]
        for number, own in enumerate((model, other)):
            onnx_parity.export(own, ROWS, right := f"right{number}.onnx")
            self.files += [right, wrong_on_the_last_row(right, f"wrong{number}.onnx")]

    def check(self):
        number = self.random.randrange(2)
        own = self.files[2 * number : 2 * number + 2]
        file = self.random.choice([[], *([file] for file in own * 3), [self.files[0]]])
        self._command("check", self.sources[number], *file)

    def export(self):
        source = self.random.choice(self.sources)
        done = self._command("export", source, "-o", "new.onnx", "--register", f"{self.name}-onnx")
        if found := re.search(r"Registered it as (\S+/(\d+))\.", done.out):
            self.twins[found[1]] = source
            self.client.set_registered_model_alias(f"{self.name}-onnx", ALIAS, found[2])

    def night(self):
        rows = self.random.choice([*SIZES, "absent.csv"])
        table = f"[[model]]\nestimator = 'models:/{self.name}*@{ALIAS}'\ntrust = true\n"
        report = run_steps(suite_file(f"{ONLY_THESE}{table}repairs = true\ndata = '{rows}'"))
        self._note(report, rows, True)
        with pytest.MonkeyPatch.context() as patch:
            self._maybe_break(patch)
            try:
                check.publish_run(report.run.id)
            except PublishError:
                assert not Store().is_published(report.run.id)

    def move_alias(self):
        self.client.set_registered_model_alias(self.name, ALIAS, self.random.choice("12"))

    def publish_late(self):
        if runs := Store().runs():
            unpublished.publish_late(self.random.choice(unpublished.owed_runs(Store()) or runs))

    def _command(self, *words):
        rows = self.random.choice(list(SIZES))
        relaxed = [["--skip-probe", "*"], ["--atol", 100]]
        flags = self.random.choice([[], [], [], ["--atol", 1e-18], *relaxed])
        before = Store().runs()
        with pytest.MonkeyPatch.context() as patch:
            self._maybe_break(patch)
            done = self.command(*words, "--data", rows, *flags)
        [run] = set(Store().runs()) - set(before)
        self._note(Store().get_report(run), rows, flags not in relaxed)
        return done

    def _maybe_break(self, patch):
        """Let MLflow go away before a run is published, or after a few of its tags."""
        kind, left = self.random.random(), [self.random.randrange(6)]
        write = mlflow.MlflowClient.set_model_version_tag

        def without_mlflow(run):
            with pytest.MonkeyPatch.context() as down:
                down.setenv("MLFLOW_TRACKING_URI", f"http://{DOWN}")
                try:
                    publish_run(run)
                finally:
                    mlflow.set_tracking_uri(self.client.tracking_uri)

        def breaking(*arguments):
            if (remaining := left.pop()) <= 0:
                left.append(0)
                raise ConnectionError
            left.append(remaining - 1)
            write(*arguments)

        without_mlflow.__module__, without_mlflow.__name__ = check.__name__, "publish_run"
        if kind < 0.2:
            patch.setattr(check, "publish_run", without_mlflow)
        elif kind < 0.35:
            patch.setattr(mlflow.MlflowClient, "set_model_version_tag", breaking)

    def _note(self, report, rows, is_plain):
        for case in report.cases:
            own = [c for c in report.checks if c.case == case.id and c.kind != "stale"]
            for basis in (c.basis for c in own if c.basis):
                facts = (basis["sha256"], SIZES[rows], any(c.fails for c in own), is_plain)
                self.events.append(Event(report.run.id, case.registered[0], *facts))

    def judge_the_gate(self):
        """Return how many gates are open."""
        published, opened = set(filter(Store().is_published, Store().runs())), 0
        hashes = {event.sha256 for event in self.events} | set(map(sha256, self.files))
        for uri, source in {
            **dict(zip(self.sources, self.sources, strict=True)),
            **self.twins,
        }.items():
            tagged = tags(uri)
            if tagged.get("parity.verdict") == "pass" or decide(uri, None).code == OPEN:
                assert may_open(self.events, published, source, tagged["parity.onnx_sha256"])
            for file in hashes:
                is_open = decide(uri, File("file", file)).code == OPEN
                assert not is_open or may_open(self.events, published, source, file)
                own = [e for e in self.events if (e.source, e.sha256) == (source, file)]
                is_sound = any(e.is_plain and e.run in published for e in own)
                is_sound &= not any(e.has_failed for e in self.events if e.source == source)
                assert is_open or not (is_sound and uri == source)
                opened += is_open
        if self.twins and decide(served := f"models:/{self.name}-onnx@{ALIAS}", None).code == OPEN:
            now = self.client.get_model_version_by_alias(self.name, ALIAS).version
            version = self.client.get_model_version_by_alias(f"{self.name}-onnx", ALIAS)
            assert version.tags["parity.source"].endswith(f"/{now}"), served
        return opened


@pytest.mark.slow
@pytest.mark.usefixtures("workers", "client")
@pytest.mark.parametrize("seed", range(2))
def test_on_a_real_registry(name, command, monkeypatch, seed):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    team = Team(name, command, monkeypatch, seed)
    events = [team.check] * 5 + [team.export, team.publish_late] * 2 + [team.night, team.move_alias]
    opened = []
    for event in team.random.choices(events, k=40):
        event()
        opened.append(team.judge_the_gate())
    assert any(opened)
    assert {event.has_failed for event in team.events} == {True, False}


FOUND = st.tuples(
    st.sampled_from(["pass", "relaxed", "fail"]), st.sampled_from("AB"), st.sampled_from([3, 80])
)


@settings(max_examples=500)
@given(st.lists(FOUND, max_size=8).flatmap(lambda found: st.permutations(list(enumerate(found)))))
def test_in_whatever_order_runs_are_published(runs):
    def has_rows(passed, failure):
        return passed.rows >= failure.rows

    records = []
    for time, (verdict, file, rows) in runs:
        facts = {"rows": rows, "rows_hash": str(rows), "inputs": ["data"] * (verdict == "fail")}
        new = Record(verdict, time, str(time), "", file, "given", is_shipped=True, **facts)
        records = with_added(records, [Record.from_json(new.to_json())], has_rows)
    events = [Event("", "", f, rows, v == "fail", v == "pass") for _, (v, f, rows) in sorted(runs)]
    for record in (record for record in records if record.verdict == "pass"):
        assert may_open(events, [""], "", record.sha256)
    if runs and not any(event.has_failed for event in events):
        best = "pass" if any(event.is_plain for event in events) else "relaxed"
        assert shown(records).verdict == best
