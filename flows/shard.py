"""One shard of a fleet's run."""

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from prefect import flow, get_client
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Completed

from onnx_parity.core.errors import ParityError
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.engines.processes.worker import StoppedError
from onnx_parity.flows.ending import stopped_by
from onnx_parity.tasks import steps
from onnx_parity.tasks.liveness import PARENT_HAS_ENDED, Ending
from onnx_parity.tasks.names import SHARD_FLOW

_WATCH_SECONDS = 3


@flow(name=SHARD_FLOW, persist_result=False)
def shard(run_id: str, name: str, parent: UUID) -> State[Any]:
    """Run one shard of the stored plan. The parent flow starts this."""
    try:
        with _while_running(parent):
            counts = steps.shard(run_id, name)
    except StoppedError:
        return Cancelled(message=PARENT_HAS_ENDED)
    except ParityError as error:
        return stopped_by(error)
    return Completed(message=counts)


@contextlib.contextmanager
def _while_running(parent: UUID) -> Iterator[None]:
    """Stop the work when the parent flow has ended, since it may not get to cancel its children."""
    finished, ending = threading.Event(), Ending()

    def watch() -> None:
        while not finished.wait(_WATCH_SECONDS):
            if _has_ended(parent, ending):
                POOL.stop(permanently=True)

    if _has_ended(parent, ending):
        raise StoppedError
    threading.Thread(target=contextvars.copy_context().run, args=[watch], daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _has_ended(parent: UUID, ending: Ending) -> bool:
    try:
        with get_client(sync_client=True) as client:
            state = client.read_flow_run(parent).state
    except ObjectNotFound:
        return True
    except Exception:  # the API is down, so the parent's state is unknown
        return False
    return ending.is_over(state) or (state is not None and state.is_cancelling())
