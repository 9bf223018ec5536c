"""A suite's builds and comparisons in one process: no Prefect, MLflow, store or isolation.

Usage: bare_loop.py SUITE. It writes to compared.txt how many checks compared values.
"""

import os
import sys
import warnings
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in a worker

from onnx_parity.catalogue.build import built, list_cases
from onnx_parity.catalogue.operators import build as operators
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import OPERATOR_CASES, Link
from onnx_parity.core.settings import collect_garbage_seldom
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.jobs.stages import check_bundle


def main(name: str) -> None:
    warnings.simplefilter("ignore")
    collect_garbage_seldom()
    suite, compared = load_suite(name), 0
    has_operators = any(globs.may_start_with(glob, OPERATOR_CASES) for glob in suite.cases)
    for case in [c.id for c in (*list_cases(suite), *operators.list_cases(suite, has_operators))]:
        chosen, excluded = (
            any(globs.matches(g, case) for g in gs) for gs in (suite.cases, suite.exclude)
        )
        if chosen and not excluded:
            bundle, checks = (operators.built if case.startswith(OPERATOR_CASES) else built)(
                suite, case
            )
            links = [Link(case, "reserialize", reserializer=name) for name in suite.reserializers]
            links += [Link(case, "runtime", target) for target in suite.targets]
            checks += check_bundle(suite, bundle, links, checks)
            compared += sum(check.rows is not None for check in checks)
    Path("compared.txt").write_text(str(compared))


if __name__ == "__main__":
    main(sys.argv[1])
