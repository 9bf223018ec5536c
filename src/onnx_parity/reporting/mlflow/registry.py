"""Tags registered model versions with their verdicts. docs/gating.md shows the gate."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from onnx_parity.core.results.check import Check
from onnx_parity.core.results.report import Report, Verdict, verdict_of
from onnx_parity.core.tracking import Connection
from onnx_parity.inputs.registered import Version, version_of

VERDICT, _SHA256, _RUN = "parity.verdict", "parity.onnx_sha256", "parity.run"


def tags_for(report: Report, checks: Collection[Check], run_id: str) -> dict[str, str]:
    """Return the tags for the checks of one model. `run_id` is MLflow's."""
    assert report.run is not None
    verdict: Verdict = verdict_of(checks)
    hashes = {check.basis.get("sha256") for check in checks if check.basis}
    return {
        _RUN: report.run.id,
        "parity.run_id": run_id,
        _SHA256: ",".join(sorted(filter(None, hashes))),
        VERDICT: "incomplete" if verdict == "pass" and report.problems else verdict,
    }


def tag_versions(connection: Connection, report: Report, run_id: str, *, passing: bool) -> None:
    """Tag the versions that pass, or the others. Several cases can be about one version."""
    uris = {case.id: case.registered for case in report.cases if case.registered}
    checks: dict[str, list[Check]] = defaultdict(list)
    for check in report.checks:
        for uri in uris.get(check.case, ()):
            checks[uri].append(check)
    for uri, own in checks.items():
        tags = tags_for(report, own, run_id)
        if (tags[VERDICT] == "pass") == passing and (version := version_of(uri)):
            if version.uri != uri and passing:  # the alias may have moved since the check
                tags[VERDICT] = "incomplete"
            _write(connection.client, version, tags)


def _write(client: Any, version: Version, tags: Mapping[str, str]) -> None:
    """A pass is written last and any other verdict first, so that a break leaves no false pass."""
    from mlflow.exceptions import MlflowException

    try:
        before = client.get_model_version(version.name, version.number).tags
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return
        raise
    if before.get(_RUN, "") > tags[_RUN]:  # an old run is published late
        return
    for key in tags if tags[VERDICT] == "pass" else reversed(list(tags)):
        if tags[key]:
            client.set_model_version_tag(version.name, version.number, key, tags[key])
        elif key in before:
            client.delete_model_version_tag(version.name, version.number, key)
