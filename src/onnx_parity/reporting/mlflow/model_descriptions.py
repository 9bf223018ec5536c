"""Says in a logged model's description how its run went, and whether its file failed later."""

from collections.abc import Mapping
from typing import Any

from onnx_parity.core.results.check import by_case
from onnx_parity.core.results.report import PAGE, STAYS_FAILED, Report
from onnx_parity.core.tracking import Connection
from onnx_parity.inputs.registered import SHA256_TAG
from onnx_parity.reporting.answer import answer_of
from onnx_parity.reporting.context import date_of
from onnx_parity.reporting.gating.records import OF_THE_VERSION, has_looked
from onnx_parity.reporting.gating.tags import RUN
from onnx_parity.reporting.markdown import plain
from onnx_parity.reporting.mlflow.descriptions import TAG, code, with_our_part
from onnx_parity.reporting.mlflow.models import has_logged_models, hash_of

_LATER = "parity.failed_later"


def describe_models(
    connection: Connection, report: Report, run_id: str, uris: Mapping[str, str]
) -> None:
    """`uris` has the logged model of each case. The report's notes are those on the tags."""
    assert report.run is not None
    client, checks = connection.client, by_case(report.checks)
    page = connection.page(run_id, f"/artifacts/{PAGE}")
    for case in (case for case in report.cases if uris.get(case.id, "").startswith("models:")):
        model = client.get_logged_model(uris[case.id].rpartition("/")[2])
        if RUN not in model.tags:  # an earlier release logged it, without what is said here
            continue
        notes = tuple(
            note for note in report.notes if note.partition(STAYS_FAILED)[0] in case.registered
        )
        answer = answer_of(Report(tuple(checks[case.id]), problems=report.problems, notes=notes))
        takes, gives = (model.params.get(key, "") for key in ("inputs", "outputs"))
        paragraphs = [
            plain(answer.sentences),
            plain(f"It takes {takes}. It gives {gives}."),
            f"It is the case {plain(case.id)} in [the run's report]({page}).",
            code(
                "python", "import mlflow", "", f'file = mlflow.onnx.load_model("{model.model_uri}")'
            ),
        ]
        title = f"{answer.verdict}, on {date_of(report.run.started)}"
        if _LATER not in model.tags:
            text = with_our_part(model.tags.get(TAG, ""), title, paragraphs)
            client.set_logged_model_tags(model.model_id, {TAG: text})
        # This run may be published late.
        if report.run.id < (later := _latest_failure(connection, model))[0]:
            _note_failure(connection, client.get_logged_model(model.model_id), later[1])


def note_later_failures(connection: Connection, report: Report, run_id: str) -> None:
    """Where a file fails that earlier runs logged as passing, say so on those logged models."""
    assert report.run is not None
    of_files = (c for c in report.checks if c.is_about_the_file and c.kind not in OF_THE_VERSION)
    failing = {check.case for check in of_files if check.fails and has_looked(check)}
    if not failing or not has_logged_models(connection):
        return
    checks = by_case(report.checks)
    for case in (case for case in report.cases if case.id in failing):
        for model in _logged(connection, case.id, hash_of(case, checks[case.id]), "pass"):
            if model.tags.get(RUN, "") < report.run.id:
                _note_failure(connection, model, run_id)


def _logged(connection: Connection, case: str, sha256: str, verdict: str) -> list[Any]:
    """Return the logged models of one file for one case, since it may be wrong for another."""
    query = f"tags.`{SHA256_TAG}` = '{sha256}' and tags.verdict = '{verdict}'"
    found = (
        connection.client.search_logged_models([connection.experiment_id], query) if sha256 else []
    )
    return [model for model in found if model.tags.get("case") == case]


def _latest_failure(connection: Connection, model: Any) -> tuple[str, str]:
    """Return our id and MLflow's of the last run that logged a passing model's file as failing."""
    tags = model.tags
    sha256 = tags.get(SHA256_TAG, "") if tags["verdict"] == "pass" else ""
    failed = _logged(connection, tags["case"], sha256, "fail")
    return max(((own.tags.get(RUN, ""), own.source_run_id) for own in failed), default=("", ""))


def _note_failure(connection: Connection, model: Any, run_id: str) -> None:
    if _LATER in model.tags:
        return
    started = connection.client.get_run(run_id).info.start_time / 1000
    link = f"[a later run]({connection.page(run_id)})"
    said = f"This file passed when it was logged. It failed in {link}."
    text = with_our_part(
        model.tags.get(TAG, ""), f"fail, in a later check on {date_of(started)}", [said]
    )
    connection.client.set_logged_model_tags(model.model_id, {TAG: text, _LATER: run_id})
