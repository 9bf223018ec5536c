"""Loads and runs a model on a target. What goes wrong comes back as a check."""

from dataclasses import replace

from onnx_parity.comparison.leaves import Leaves
from onnx_parity.errors import describe
from onnx_parity.isolation.child import guarded
from onnx_parity.isolation.commands import output_of_tool
from onnx_parity.results.check import Check, Link
from onnx_parity.stages.timing import timed
from onnx_parity.storage.bundle import Batch
from onnx_parity.suites.schema import Suite
from onnx_parity.suites.tools import TargetSpec
from onnx_parity.targets.session import Feeds, Session, UnsupportedError, open_session


def open_timed(spec: TargetSpec, model: bytes, folder: str) -> Session:
    session, seconds = timed(lambda: open_session(spec, model, folder))
    return replace(session, load_seconds=seconds)


def run_timed(session: Session, inputs: str, feeds: Feeds, like: Leaves | None = None) -> Leaves:
    if inputs != "data":
        return session(feeds, like)
    leaves, session.exchange.seconds = timed(lambda: session(feeds, like), again=True)
    return leaves


def with_timings(check: Check, session: Session) -> Check:
    if check.inputs != "data" or check.rows is None or check.stage not in ("export", "runtime"):
        return check
    return replace(check, seconds=session.exchange.seconds, load_seconds=session.load_seconds)


def load_on(link: Link, suite: Suite, model: bytes) -> Session | Check:
    spec = suite.known_targets[link.target]
    try:
        with guarded(link.name("model")):
            session = open_timed(spec, model, suite.folder)
    except UnsupportedError as reason:
        return link.whole("skipped", _declined(link, reason))
    except Exception as error:
        return link.whole("error", f"Could not load the model: {describe(error)}")
    return unplaced(link, link.target, spec, session) or session


def run_on(link: Link, session: Session, batch: Batch, like: Leaves) -> Leaves | Check:
    try:
        with guarded(link.name(batch.name)):
            return run_timed(session, batch.name, batch.feeds, like)
    except Exception as error:
        # A rewritten file that the baseline declines is the reserializer's fault.
        if isinstance(error, UnsupportedError) and link.reserializer is None:
            return link.check(batch.name, "skipped", _declined(link, error))
        message = f"Could not run the model: {describe(error)}"
        return link.check(batch.name, "error", message, log=output_of_tool(error))


def _declined(link: Link, reason: UnsupportedError) -> str:
    return f"{link.target} cannot run this model: {str(reason).rstrip('.')}."


def unplaced(link: Link, target: str, spec: TargetSpec, session: Session) -> Check | None:
    """Return the skip for a model of which nothing is shown to be on the target's device."""
    if spec.provider is None or session.device_nodes:
        return None
    proof = "No node ran" if session.device_nodes == 0 else "No node could be shown to run"
    message = f"{proof} on the device of {target}."
    return link.whole("skipped", message, device=session.device, device_nodes=session.device_nodes)


def on_device(check: Check, device: str, placed: int | None) -> Check:
    """Record where it ran. A program that agrees, with no work shown on its device, is no pass."""
    if placed == 0 and check.status in ("pass", "warn"):
        message = f"The output of {check.target} shows no work on its device."
        return check.link.check(str(check.inputs), "skipped", message, device="cpu", device_nodes=0)
    return replace(check, device="cpu" if placed == 0 else device, device_nodes=placed)
