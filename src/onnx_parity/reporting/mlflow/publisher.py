"""Writes a report to MLflow. Writing the same report again adds nothing."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onnx_parity.core.results.check import Check
from onnx_parity.core.results.report import PAGE, CaseRecord, Report, RunInfo, verdict_of
from onnx_parity.core.tracking import Connection
from onnx_parity.engines.processes.interrupts import deferred_interrupts
from onnx_parity.reporting import context, markdown
from onnx_parity.reporting.mlflow import charts, figures, tables
from onnx_parity.reporting.mlflow.models import Bundles, log_models
from onnx_parity.reporting.mlflow.registry import tag_versions

_DESCRIPTION, _LONGEST_TAG = "mlflow.note.content", 4000
_MOST_FAMILIES = 15
_COLOURS = {"pass": "#2e9e5b", "fail": "#d6303c", "incomplete": "#8a4fc7"}


class Publisher:
    def __init__(self, connection: Connection, store: Bundles, report: Report, page: str) -> None:
        assert report.run is not None
        self._page = page
        self._series = charts.as_key(report.run.suite)
        self._connection = connection
        self._client = connection.client
        self._store = store
        self._report = report
        self._run: RunInfo = report.run
        self._existing = {}
        for run in self._search():
            if run.data.tags.get("parity.judged") == str(self._run.seconds):
                self._existing[run.data.tags.get("family")] = run
            else:  # it was published unfinished, and has been judged again since
                self._client.delete_run(run.info.run_id)

    def publish(self) -> dict[str, str]:
        # An interrupt inside one of MLflow's calls can leave its database locked.
        with deferred_interrupts() as stop_if_asked:
            try:
                run_id = self._write(stop_if_asked)
            except BaseException:  # Ctrl-C too: no run is left open, or looking like a pass
                with contextlib.suppress(Exception):
                    for run in self._search():
                        if "verdict" not in run.data.tags:
                            self._client.set_terminated(run.info.run_id, "KILLED")
                raise
        published = {"experiment_id": self._connection.experiment_id, "run_id": run_id}
        if self._connection.is_server:
            published["url"] = self._connection.link(run_id=run_id)
            published["report_url"] = self._connection.link(None, run_id, f"/artifacts/{PAGE}")
        published["charts_url"] = charts.link(self._connection, self._series)
        return published

    def _search(self) -> list[Any]:
        """Return the parent and child runs that an earlier try made."""
        query = f"tags.`parity.run` = '{self._run.id}'"
        return list(self._client.search_runs([self._connection.experiment_id], query))

    def _write(self, stop_if_asked: Callable[[], None]) -> str:
        run, report = self._run, self._report
        links = {"prefect.flow_run_id": run.prefect_run_id, "prefect.url": run.prefect_url}
        links["devices"] = ", ".join(sorted({c.device for c in report.checks if c.device}))
        links |= {"level": "run", "series": None if run.patterns or run.narrowed else self._series}
        links["baseline"] = report.changes.baseline if report.changes else None
        links["narrowed"] = " ".join(context.narrowing(run))[:_LONGEST_TAG]
        parent = self._open(None, f"{run.suite} {run.id}", {k: v for k, v in links.items() if v})
        tag_versions(self._connection, report, parent, passing=False)
        measured = figures.metrics(report.checks, report.cases) | figures.run_metrics(report)
        self._log(None, parent, measured, figures.parameters(run))

        if links["series"] or not charts.exist(self._connection, self._series):
            errors = {key: size for key, size in measured.items() if key.startswith(figures.PPM_OF)}
            charts.provision(self._connection, self._series, errors)
        self._client.log_text(parent, self._page, PAGE)
        stop_if_asked()
        uris = log_models(self._connection, parent, self._store, report, stop_if_asked)
        models: tables.Table = {
            "case": [case.id for case in report.cases],
            "bundle": [
                case.bundle and self._store.bundle_url(case.bundle) for case in report.cases
            ],
            "bytes": [case.model_bytes for case in report.cases],
            "model_uri": [uris.get(case.id) for case in report.cases],
        }
        stop_if_asked()
        for_people = {"not-passing.json": tables.not_passing(report.checks), "models.json": models}
        tables.log_tables(
            self._client, parent, {**for_people, "results.json": tables.results(report.checks)}
        )

        failed = self._write_families(parent, stop_if_asked)
        description = markdown.summary(report, _LONGEST_TAG, self._links(failed))
        self._client.set_tag(parent, _DESCRIPTION, description)
        tag_versions(self._connection, report, parent, passing=True)
        self._close(parent, report.verdict)
        return parent

    def _write_families(
        self, parent: str, stop_if_asked: Callable[[], None]
    ) -> list[tuple[str, str, str]]:
        """Write the child runs. Return the verdict, family and id of those that do not pass."""
        cases: dict[str, list[CaseRecord]] = defaultdict(list)
        checks: dict[str, list[Check]] = defaultdict(list)
        family_of = {case.id: case.family for case in self._report.cases}
        for case in self._report.cases:
            cases[case.family].append(case)
        for check in self._report.checks:
            checks[family_of[check.case]].append(check)
        failed: list[tuple[str, str, str]] = []
        for family in sorted(cases):
            stop_if_asked()
            tags = {"mlflow.parentRunId": parent, "family": family, "level": "family"}
            if (verdict := verdict_of(checks[family])) != "pass":
                tags[_DESCRIPTION] = markdown.failures(self._report, checks[family], _LONGEST_TAG)
            child = self._open(family, family, tags)
            self._log(family, child, figures.metrics(checks[family], cases[family]), {})
            self._close(child, verdict)
            failed += [(verdict, family, child)] if verdict != "pass" else []
        return sorted(failed)

    def _links(self, failed: Sequence[tuple[str, str, str]]) -> list[str]:
        runs = f"#/experiments/{self._connection.experiment_id}/runs"
        links = [
            f"[{markdown.plain(family[:80])}]({runs}/{child}) ({verdict})"
            for verdict, family, child in failed[:_MOST_FAMILIES]
        ]
        links += [f"and {len(failed) - len(links)} more"] if failed[_MOST_FAMILIES:] else []
        return [f"Child runs that did not pass: {', '.join(links)}"] if links else []

    def _open(self, family: str | None, name: str, tags: Mapping[str, str]) -> str:
        if family in self._existing:
            return str(self._existing[family].info.run_id)
        common = {
            "parity.run": self._run.id,
            "parity.judged": str(self._run.seconds),
            "suite": self._run.suite,
        }
        created = self._client.create_run(
            self._connection.experiment_id, int(self._run.started * 1000), {**common, **tags}, name
        )
        return str(created.info.run_id)

    def _log(
        self,
        family: str | None,
        run_id: str,
        metrics: Mapping[str, float],
        params: Mapping[str, str],
    ) -> None:
        from mlflow.entities import Metric, Param

        there = self._existing[family].data.metrics if family in self._existing else {}
        now = int(time.time() * 1000)
        self._client.log_batch(
            run_id,
            [Metric(key, value, now, 0) for key, value in metrics.items() if key not in there],
            [Param(key, value) for key, value in params.items()],
        )

    def _close(self, run_id: str, verdict: str) -> None:
        """End an MLflow run. The verdict tag is written last, so it marks a complete run."""
        ended = int((self._run.started + self._run.seconds) * 1000)
        self._client.set_terminated(run_id, "FINISHED" if verdict == "pass" else "FAILED", ended)
        self._client.set_tag(run_id, "mlflow.runColor", _COLOURS[verdict])
        self._client.set_tag(run_id, "verdict", verdict)
