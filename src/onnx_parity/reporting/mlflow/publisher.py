"""Writes a report to MLflow. Writing the same report again adds nothing."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onnx_parity.core.listing import listed
from onnx_parity.core.results.report import PAGE, Report, RunInfo
from onnx_parity.core.tracking import Connection
from onnx_parity.engines.processes.interrupts import deferred_interrupts
from onnx_parity.reporting import context, markdown
from onnx_parity.reporting.answer import answer_of, qualified
from onnx_parity.reporting.mlflow import charts, descriptions, figures, tables
from onnx_parity.reporting.mlflow.model_descriptions import describe_models, note_later_failures
from onnx_parity.reporting.mlflow.models import Stored, log_models
from onnx_parity.reporting.mlflow.version_tags import Tagger

_LONGEST_TAG = 4000
_MOST_FAMILIES, _LONGEST_NAME = 12, 250
_COLOURS = {"pass": "#2e9e5b", "fail": "#d6303c", "incomplete": "#8a4fc7"}


@dataclass(frozen=True)
class Prepared:
    """What is made from every check, before MLflow is reached."""

    page: Path  # the other files go beside it
    figures: figures.Figures
    results: tables.Results


class Publisher:
    def __init__(
        self, connection: Connection, store: Stored, report: Report, prepared: Prepared
    ) -> None:
        """`report` may be a summary."""
        assert report.run is not None
        self._prepared = prepared
        self._series = charts.as_key(report.run.suite)
        self._connection = connection
        self._client = connection.client
        self._store = store
        self._report = report
        self._run: RunInfo = report.run
        self._existing = {}
        self.notes: list[str] = []  # about the versions that were tagged
        for run in self._search():
            if run.data.tags.get("parity.judged") == str(self._run.seconds):
                self._existing[run.data.tags.get("family")] = run
            else:  # it was published unfinished, and has been judged again since
                self._client.delete_run(run.info.run_id)

    def publish(self) -> dict[str, str]:
        from mlflow.exceptions import MlflowException

        # An interrupt inside one of MLflow's calls can leave its database locked.
        with deferred_interrupts() as stop_if_asked:
            try:
                run_id = self._write(stop_if_asked)
            except BaseException:  # Ctrl-C too: no run is left open, or looking like a pass
                with contextlib.suppress(MlflowException, OSError):
                    for run in self._search():
                        if "verdict" not in run.data.tags:
                            self._client.set_terminated(run.info.run_id, "KILLED")
                raise
        published = {"experiment_id": self._connection.experiment_id, "run_id": run_id}
        if self._connection.is_server:
            published["url"] = self._connection.link(run_id=run_id)
            published["report_url"] = self._connection.link(None, run_id, f"/artifacts/{PAGE}")
        # The pages of Databricks have other addresses.
        if self._run.source and not self._connection.uri.startswith("databricks"):
            published["charts_url"] = charts.link(self._connection, self._series)
        return published

    def _search(self) -> list[Any]:
        """Return the parent and child runs that an earlier try made."""
        query = f"tags.`parity.run` = '{self._run.id}'"
        return list(self._client.search_runs([self._connection.experiment_id], query))

    def _write(self, stop_if_asked: Callable[[], None]) -> str:
        run, report = self._run, self._report
        links = {"prefect.flow_run_id": run.prefect_run_id, "prefect.url": run.prefect_url}
        links["devices"] = ", ".join(sorted(self._prepared.figures.devices))
        links |= {"level": "run", "series": None if run.patterns or run.narrowed else self._series}
        links["baseline"] = report.changes.baseline if report.changes else None
        links["narrowed"] = " ".join(context.narrowing(run))[:_LONGEST_TAG]
        parent = self._open(None, {k: v for k, v in links.items() if v})
        # Tagging again could bring back a failure that a later pass has cleared.
        is_tagged = None in self._existing and "verdict" in self._existing[None].data.tags
        tagger = Tagger(self._store, replace(report, cases=()) if is_tagged else report, parent)
        tagger.write_failures()
        note_later_failures(self._connection, report, parent)
        measured = self._prepared.figures.of_run()
        self._log(None, parent, measured, figures.parameters(run))

        if not run.source:
            charts.describe_experiment(self._connection)
        elif links["series"] or not charts.exist(self._connection, self._series):
            errors = {key: size for key, size in measured.items() if key.startswith(figures.PPM_OF)}
            charts.provision(self._connection, self._series, errors)
        self._client.log_artifact(parent, str(self._prepared.page))
        stop_if_asked()
        uris = log_models(self._connection, parent, self._store, report, stop_if_asked)
        self._write_tables(parent, uris, stop_if_asked)
        failed = self._write_families(parent, stop_if_asked)
        self.notes = tagger.write_passes()
        report = replace(report, notes=(*self.notes, *report.notes))
        describe_models(self._connection, report, parent, uris)
        page = self._connection.page(parent, f"/artifacts/{PAGE}")
        description = markdown.summary(report, _LONGEST_TAG, self._links(failed), page)
        self._client.set_tag(parent, descriptions.TAG, description)
        self._close(parent, None, report.verdict, answer_of(report).verdict)
        return parent

    def _write_tables(
        self, parent: str, uris: Mapping[str, str], stop_if_asked: Callable[[], None]
    ) -> None:
        beside = self._prepared.page.with_name
        models = (
            (c.id, c.bundle and self._store.bundle_url(c.bundle), c.model_bytes, uris.get(c.id))
            for c in self._report.cases
        )
        for name, columns, rows in (
            ("not-passing.json", tables.NOT_PASSING_COLUMNS, tables.not_passing_rows(self._report)),
            ("models.json", ("case", "bundle", "bytes", "model_uri"), models),
        ):
            stop_if_asked()
            tables.log_table(self._client, parent, beside(name), columns, rows)
        stop_if_asked()
        self._prepared.results.log(self._client, parent)

    def _write_families(
        self, parent: str, stop_if_asked: Callable[[], None]
    ) -> list[tuple[str, str, str]]:
        """Write the child runs. Return the verdict, family and id of those that do not pass."""
        failed: list[tuple[str, str, str]] = []
        for family, own in sorted(self._prepared.figures.families.items()):
            stop_if_asked()
            tags = {"mlflow.parentRunId": parent, "family": family, "level": "family"}
            if (verdict := own.verdict) != "pass":
                cases = {case.id for case in own.cases}
                checks = [c for c in self._report.checks if c.case in cases]
                tags[descriptions.TAG] = markdown.failures(
                    self._report, checks, own.counts, _LONGEST_TAG
                )
            child = self._open(family, tags)
            self._log(family, child, figures.metrics([own]), {})
            self._close(
                child, family, verdict, qualified(verdict, self._run, is_relaxed=own.is_relaxed)
            )
            failed += [(verdict, family, child)] if verdict != "pass" else []
        return sorted(failed)

    def _links(self, failed: Sequence[tuple[str, str, str]]) -> list[str]:
        page = self._connection.page
        links = [
            f"[{markdown.plain(family[:80])}]({page(child)}) ({verdict})"
            for verdict, family, child in failed
        ]
        return [f"Child runs that did not pass: {listed(links, _MOST_FAMILIES)}"] if links else []

    def _name(self, family: str | None, verdict: str) -> str:
        """MLflow shows some twenty characters of it, so the date and the verdict come first."""
        started = time.gmtime(self._run.started)
        day, clock = (time.strftime(form, started) for form in ("%Y-%m-%d", "%H:%M:%S"))
        return f"{day} {verdict} {family or f'{clock} {self._run.suite}'}"[:_LONGEST_NAME]

    def _open(self, family: str | None, tags: Mapping[str, str]) -> str:
        if family in self._existing:
            return str(self._existing[family].info.run_id)
        common = {
            "parity.run": self._run.id,
            "parity.judged": str(self._run.seconds),
            "suite": self._run.suite,
        }
        name = self._name(family, "unfinished")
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

    def _close(self, run_id: str, family: str | None, verdict: str, in_words: str) -> None:
        """End an MLflow run. The verdict tag is written last, so it marks a complete run."""
        ended = int((self._run.started + self._run.seconds) * 1000)
        self._client.set_terminated(run_id, "FINISHED" if verdict == "pass" else "FAILED", ended)
        self._client.set_tag(run_id, "mlflow.runColor", _COLOURS[verdict])
        self._client.update_run(run_id, name=self._name(family, in_words))
        self._client.set_tag(run_id, "verdict", verdict)
