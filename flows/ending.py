"""How every run ends: judge, publish, alert, and a final state that is the verdict."""

import re
from collections.abc import Mapping
from typing import Any

from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.objects import State
from prefect.states import Completed, Failed

from onnx_parity.core.errors import ParityError, UsageError, describe
from onnx_parity.core.results.report import EXIT_CODES
from onnx_parity.reporting import markdown
from onnx_parity.runs.store import Store
from onnx_parity.tasks import steps

_VERDICT = re.compile(r"Run (\S+): (pass|fail|incomplete)\b")
_BAD_USAGE = "Bad usage: "


def conclude(run_id: str, failures: Mapping[str, str]) -> State[Any]:
    steps.judge(run_id, failures)
    steps.publish(run_id, return_state=True)  # a failure here is in the verdict
    steps.alert(run_id, return_state=True)
    report = Store().get_outcome(run_id)
    create_markdown_artifact(markdown.summary(report), key="onnx-parity-summary")
    final = Completed if report.verdict == "pass" else Failed
    return final(message=f"Run {run_id}: {report.verdict}, with {markdown.counted(report)}")


def stopped_by(error: ParityError) -> State[Any]:
    return Failed(message=(_BAD_USAGE if isinstance(error, UsageError) else "") + describe(error))


def read_ending(state: State[Any]) -> tuple[int, str | None]:
    """Return the exit code that a final state stands for, and its run's id if it was judged."""
    message = state.message or ""
    if (found := _VERDICT.match(message)) and (found[2] == "pass") == state.is_completed():
        return EXIT_CODES[found[2]], found[1]  # type: ignore[index]
    return (UsageError if message.startswith(_BAD_USAGE) else ParityError).exit_code, None
