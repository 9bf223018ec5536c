"""`onnx-parity deploy`."""

import argparse
from pathlib import Path

from onnx_parity.core.settings import store_location
from onnx_parity.core.suites.files import read_toml
from onnx_parity.core.suites.loading import builtin_suites, load_suite
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.flows.deploying import deploy
from onnx_parity.flows.server import connected
from onnx_parity.reporting.entries import printable
from onnx_parity.runs.planning.selection import select_cases
from onnx_parity.runs.store.deployed_suites import PoolsFile, stored_pools
from onnx_parity.runs.store.objects import Store


def execute(arguments: argparse.Namespace) -> int:
    suites = {given: load_suite(given) for given in arguments.suites}
    if "nightly" in suites:
        suites.setdefault("upgrades", load_suite("upgrades"))
    own = [suite for given, suite in suites.items() if given not in builtin_suites()]
    pools = read_toml(Path(arguments.pools), PoolsFile) if arguments.pools else None
    with connected() as client:
        with POOL:
            for suite in own:
                select_cases(suite, [])  # report a typo now, not in the scheduled run
        pools = pools or stored_pools(Store())
        for line in deploy(client, list(suites.values()), [suite.name for suite in own], pools):
            print(printable(line))
    if not store_location().startswith("s3://"):
        print(
            f"The store is the folder {store_location()}. "
            "Set ONNX_PARITY_STORE to it for every worker, or to an S3 bucket."
        )
    return 0
