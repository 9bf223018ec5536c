"""`onnx-parity prune`."""

import argparse

from onnx_parity.core.errors import UsageError
from onnx_parity.reporting.entries import printable
from onnx_parity.runs.pruning import apply_pruning, choose
from onnx_parity.runs.store.objects import Store


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.older_than >= 0:
        raise UsageError("--older-than takes a number of days, 0 or more.")
    store = Store()
    pruning = choose(store, arguments.older_than)
    if not arguments.dry_run:
        apply_pruning(store, pruning)
    verb = "Would remove" if arguments.dry_run else "Removed"
    for run, reason in pruning.kept.items():
        print(printable(f"Keeping run {run}: {reason}."))
    for run in pruning.runs:
        print(f"{verb} run {run}.")
    if pruning.in_progress:
        print(f"Keeping every bundle, since run {pruning.in_progress[0]} is in progress.")
    print(f"{verb} {len(pruning.runs):,} runs and {len(pruning.bundles):,} bundles.")
    return 0
