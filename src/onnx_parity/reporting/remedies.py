"""Says what to do about a failure. Commands and flags stand between backticks."""

import shlex
from collections.abc import Iterator

from onnx_parity.core.releases import BUILDERS
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import OWN_CASES, PRIMARY, Check
from onnx_parity.core.results.report import INSTALLED, Report

_MOST_PACKAGES = 3
_RUNNERS = ("onnxruntime", "onnx")


def remedies(report: Report, check: Check) -> list[str]:
    """Return at least one step for a failure, the surest first."""
    if not check.fails:
        return list(check.advice or ())
    if check.kind in ("stale", "served", "batch", "replaced", "answers", "speed"):
        return list(check.advice or ())
    if check.advice and (check.loss or check.stage in ("reserialize", "runtime")):
        return [*check.advice, *_for_cause(check), *_in_a_suite(report, check)]
    exports = [text for text in check.advice or () if with_code(text, check) != text]
    others = [text for text in check.advice or () if text not in exports]
    steps = [*(exports or [_for_stage(report, check)]), *others, *_for_cause(check)]
    return [*steps, *_in_a_suite(report, check)]


def with_code(step: str, check: Check) -> str:
    """Put the `export` command between backticks too, for a page that shows those as code."""
    command = check.export_command
    return step.replace(command, f"`{command}`") if command else step


def repeating(report: Report, check: Check) -> str | None:
    """Return the command that runs a check of a suite again."""
    if not (report.run and report.run.source):
        return None
    words = ["onnx-parity", "run", report.run.source, "-k", globs.escape(check.case)]
    words += ["--target", check.target] if check.target != PRIMARY else []
    words += ["--reserializer", check.reserializer] if check.reserializer else []
    return shlex.join(words)


def _for_stage(report: Report, check: Check) -> str:
    if check.stage == "export" and check.case in report.without_source:
        return "Do not serve this file. Export it again, and register that as a new version."
    if check.stage == "export" and "traced-code" in (report.repairs or ()):
        return (
            "Write the code that this input reaches in another way, as docs/own-code.md shows. "
            "If it treats each row alone, please report this."
        )
    if check.stage == "export" and report.repairs:
        return f"Choose another setting or estimator for {_step(check)}: its repair is not exact."
    if check.stage == "export":
        return _for_export(check)
    if check.reserializer:
        return f"Ship no file that went through {check.reserializer}, and tell its authors."
    if check.stage == "reserialize" and (check.has_other_outputs or not check.has_compared):
        return "Do not use B in place of A."
    return {
        "replay": "Keep serving the stored file with the onnxruntime release that it passed on.",
        "runtime": f"Do not serve this file on {check.target}. Choose a target on which it passes.",
    }.get(check.stage, "Do not use B in place of A. Allow an intended gap with `--atol`.")


def _for_export(check: Check) -> str:
    if not check.case.startswith(OWN_CASES):
        return "Do not ship an export of this estimator with these settings."
    if check.status == "error" and not check.has_compared:
        return "Remove the cause above, and run it again: nothing was compared here."
    return (
        "Do not ship this file. The command `export` converts the model anew, with repairs. "
        f"If that fails too, choose another setting or estimator for {_step(check)}."
    )


def _step(check: Check) -> str:
    return f'the step "{check.step}"' if check.step else "the failing step"


def _for_cause(check: Check) -> Iterator[str]:
    is_rounding = check.cause == "precision" and not (check.loss and check.advice)
    if is_rounding and (atol := (check.passing_tolerance or {}).get("atol")):
        yield f"To accept that error, pass `--atol {atol}`, or add a `[[tolerance]]` to the suite."
    if check.failure == "timeout":
        yield "If it only needs more time, raise `--timeout`, or `timeout` in the suite."


def _in_a_suite(report: Report, check: Check) -> Iterator[str]:
    run, changes = report.run, report.changes
    is_unread = check.kind == "model" and check.action is None  # as a model that did not load is
    if run is None or not run.source or is_unread:
        return
    if changes and changes.baseline == INSTALLED:
        yield "Stay on the installed releases until this is fixed."
    moved = changes.versions if changes and check.change == "new" else {}
    suspects = [name for name in (*_RUNNERS, *BUILDERS) if all(moved.get(name, [None]))]
    for package in suspects[:_MOST_PACKAGES]:
        good, bad = map(str, moved[package])
        releases = ("--package", package, "--good", good, "--bad", bad)
        command = _command("bisect", check.id, *releases, "--suite", run.source)
        yield f"{package} changed. To find the release that broke it: {command}"
    pattern = globs.escape(check.id)
    if check.explanation is None:
        yield f"To find the step and the node: {_command('explain', run.id, '-k', pattern)}"
    command = _command("accept", run.id, "-k", pattern, "--reason", "WHY")
    yield f"If it is an upstream fault that you can live with: {command}"


def _command(*words: str) -> str:
    return f"`{shlex.join(['onnx-parity', *words])}`"
