"""`onnx-parity publish`."""

import argparse

from onnx_parity.cli.output import print_links
from onnx_parity.core.settings import home
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.runs.publishing.unpublished import publish_late
from onnx_parity.runs.publishing.webhook import webhook
from onnx_parity.runs.store.objects import Store


def execute(arguments: argparse.Namespace) -> int:
    store = Store()
    run_id = store.find_run(arguments.run)
    webhook()  # validate the address now, not when the alert is sent
    with Worker(log=home("logs") / f"{run_id}.log") as worker:
        try:
            worker.call(publish_late, run_id)
        finally:
            worker.close(grace=15)
    print_links(run_id, store.get_record(run_id, "publication")["mlflow"])
    return 0
