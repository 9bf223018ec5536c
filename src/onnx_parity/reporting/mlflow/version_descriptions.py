"""Says in words what a registered version's tags say. It is rewritten whenever they change."""

import json
import shlex

from onnx_parity.core.listing import counted
from onnx_parity.core.results.check import ALONE
from onnx_parity.core.tracking import registry_client
from onnx_parity.inputs.registered import (
    EXAMPLE_TAG,
    OUTSIDE,
    SOURCE_FILE_TAG,
    Version,
    is_logged_model,
    unless_absent,
)
from onnx_parity.reporting.context import date_of
from onnx_parity.reporting.gating import tags
from onnx_parity.reporting.gating.gate import about_failure
from onnx_parity.reporting.gating.records import UNMATCHED, Record
from onnx_parity.reporting.gating.standing import shown
from onnx_parity.reporting.markdown import plain
from onnx_parity.reporting.mlflow.descriptions import (
    TAG,
    code,
    has_our_part,
    with_our_part,
)

_FILES = {  # of a version that is not itself a file of `export`, by the record's form
    "stock": "The stock converter's file of this model",
    "repaired": "The file that `export` makes of this model",
    "portable": "The file that `export --portable` makes of this model",
    "given": "The ONNX file that was given for this model",
}


def describe_version(version: Version) -> None:
    """Also describe the logged model of a file that `export` registered.

    Somebody else's version is left alone if it has a description of its own.
    """
    from mlflow.exceptions import MlflowException

    client, has_ours = registry_client(), has_our_part(version.description)
    if version.source is None and version.description and not has_ours:
        return
    title, paragraphs = _in_words(version)
    try:
        if (text := with_our_part(version.description, title, paragraphs)) != version.description:
            client.update_model_version(version.name, version.number, text)
    except MlflowException as error:
        # Unity Catalog lets more people tag a version than describe it.
        if error.error_code != "PERMISSION_DENIED" or has_ours:
            raise
    if version.source is not None and is_logged_model(version.origin):
        model_id = version.origin.rpartition("/")[2]
        with unless_absent():
            old = client.get_logged_model(model_id).tags.get(TAG, "")
            if (text := with_our_part(old, title, paragraphs)) != old:
                client.set_logged_model_tags(model_id, {TAG: text})


def _in_words(version: Version) -> tuple[str, list[str]]:
    record = shown(tags.records_in(version))
    gate = code("sh", shlex.join(["onnx-parity", "gate", version.uri]))
    if record is None and (verdict := version.tags.get(tags.VERDICT)) in ("pass", "fail"):
        return verdict, ["That is the verdict of an earlier release, which named no file.", gate]
    if record is None:
        return "no verdict", ["No check of this version has reached a verdict.", gate]
    when = f"on {date_of(record.time)}" if record.time else "at an unknown time"
    file = f"The file has the SHA-256 `{record.sha256}`. " if record.sha256.isalnum() else ""
    name = plain(record.run)
    link = f"[{name}](#/runs/{record.run_id})" if record.run_id.isalnum() else name
    run = f"{file}The check is the run {link}." if record.run else file
    if record.verdict == "fail":
        said = [_failure(version, record), run, "This says what clears the failure:", gate]
        return f"fail, {when}", said
    paragraphs = [_agreement(version, record)]
    if record.verdict == "relaxed":
        gate = code("sh", shlex.join(["onnx-parity", "gate", version.uri, "--allow-relaxed"]))
    if version.source is not None:
        paragraphs.append(_call_of(version.uri, has_example=EXAMPLE_TAG in version.tags))
    title = "pass" if record.verdict == "pass" else "pass with relaxed settings"
    return f"{title}, {when}", [*paragraphs, run, "To ask for the verdict in CI:", gate]


def _subject(version: Version, record: Record) -> str:
    is_file = version.source is not None or record.form == ALONE
    return "This file" if is_file else _FILES.get(record.form, "Its ONNX file")


def _source(version: Version) -> str:
    if version.source == OUTSIDE:
        name = version.tags.get(SOURCE_FILE_TAG)
        return f"{plain(name)}, a model outside MLflow," if name else "a model outside MLflow"
    return plain(version.source) if version.source else "the source model"


def _agreement(version: Version, record: Record) -> str:
    if not record.form:
        return "It passed under an earlier release, which did not record the settings."
    rows = counted(record.rows, "row") if record.rows else "rows"
    targets = f", on {plain(', '.join(record.targets))}" if record.targets else ""
    if record.form == ALONE:
        said = f"This file runs on {rows}{targets}. It was compared with no source model."
    else:
        checked = "verified" if record.verdict == "pass" else "checked"
        said = f"{_subject(version, record)} was {checked} against {_source(version)} with {rows}"
        said += f"{'' if record.left_out else ' and the probes'}{targets}."
    said += " An output was not compared." if UNMATCHED in record.refused else ""
    return f"{said} Relaxed: {plain(record.relaxations)}." if record.relaxations else said


def _failure(version: Version, record: Record) -> str:
    why = plain(about_failure(version, record, "Repeat the check.")[0])
    if version.source is not None or record.form == ALONE:
        return f"Do not serve this version. {why}"
    if not record.sha256:
        return why
    return f"{_subject(version, record)} must not be served. {why}"


def _call_of(uri: str, *, has_example: bool) -> str:
    lines = [
        "import mlflow",
        "",
        f"model = mlflow.pyfunc.load_model({json.dumps(uri, ensure_ascii=False)})",
    ]
    if has_example:
        lines.append("print(model.predict(model.input_example))  # or a DataFrame of your rows")
    else:
        lines.append(
            "print(model.metadata.get_input_schema())  # the rows that model.predict takes"
        )
    return code("python", *lines)
