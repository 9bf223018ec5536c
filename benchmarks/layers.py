"""`compare` on quantized files: how often it names a ruined layer, and its cost on real models."""

import collections
import itertools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from measuring import PRODUCT, Command, measure, scratch

import onnx_parity
from onnx_parity.catalogue.networks import FORMS, NETWORKS, network, rows_for, shrunk

sys.path.append(str(Path(__file__).absolute().parents[1] / "tests"))
from ruined_networks import (  # type: ignore[import-not-found]
    node_named,
    with_idle_input,
    with_wrong_scale,
)

_REAL = {"MiniLM": "Xenova/all-MiniLM-L6-v2", "Kokoro": "onnx-community/Kokoro-82M-v1.0-ONNX"}
_FILES = ("model", "model_quantized")
_SCRIPT = """
import sys, numpy, onnxruntime
sessions = [onnxruntime.InferenceSession(file) for file in sys.argv[2:]]
outputs = [session.run(None, dict(numpy.load(sys.argv[1]))) for session in sessions * 10]
"""
_COUNT = 50
# How the layer is ruined, and in which form.
_RUINS = [
    ("outlier weight", "dynamic"),
    ("outlier weight", "qdq"),
    ("outlier weight", "qoperator"),
    ("outlier input", "dynamic"),
    ("wrong scale", "dynamic"),
    ("wrong scale", "qdq"),
    ("wrong scale", "qoperator"),
]


def _agreement(a: onnx.ModelProto, b: onnx.ModelProto, rows: Any) -> float:
    want, got = (
        onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": rows})[-1]
        for model in (a, b)
    )
    return float(1 - np.mean((want - got) ** 2) / want.var())


def ruined() -> None:
    counts: collections.Counter[str] = collections.Counter()
    cases = zip(range(_COUNT), itertools.cycle(NETWORKS), itertools.cycle(_RUINS))
    for seed, shape, (ruin, form) in cases:
        rng, full = np.random.default_rng(seed), network(shape, seed)
        rows, calibration = rows_for(shape, 200, seed), rows_for(shape, 500, seed + _COUNT)
        for own in FORMS:
            checks = onnx_parity.compare(full, shrunk(full, own, calibration), rows).checks
            counts["sound forms"] += 1
            if any(check.cause == "wrong" or check.status == "missing" for check in checks):
                counts["sound forms that were called wrong or incomplete"] += 1
                print(f"{shape} {seed}, sound {own}: {checks[0].message}")

        layer = f"{rng.choice(NETWORKS[shape].layers)}_node"
        if ruin == "wrong scale":
            small = shrunk(full, form, calibration)
            small = with_wrong_scale(small, node_named(full, layer), rng.uniform(1.03, 1.3))
        else:
            size = rng.uniform(30, 200)
            outliers = (0, size) if ruin == "outlier weight" else (5 * size, 0)
            full = with_idle_input(full, layer, *outliers)
            small = shrunk(full, form, calibration)
        data = onnx_parity.compare(full, small, rows).checks[0]
        counts["named first"] += data.node == layer
        counts["called wrong"] += data.cause == "wrong"
        if data.node != layer or data.cause != "wrong":
            print(f"{shape} {seed}, {form}, {ruin} in {layer}: {data.cause}: {data.message}")
        if data.loss and (exclude := data.loss["exclude"]):
            again = shrunk(full, form, calibration, exclude["nodes"])
            before, after = (1 - _agreement(full, own, rows) for own in (small, again))
            counts["lists of nodes to leave out"] += 1
            counts["lists that took nine tenths of the loss away"] += after < before / 10
    for what, count in counts.items():
        print(f"{what}: {count}")


def real() -> None:
    """Each pair is timed beside a script that loads both files, and runs each ten times."""
    ids = np.random.default_rng(0).integers(1, 170, (1, 16))
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    np.savez("Kokoro.npz", input_ids=ids, style=style, speed=np.ones(1, np.float32))
    ids = np.random.default_rng(0).integers(1000, 30000, (16, 64))
    np.savez("MiniLM.npz", input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)
    for name, repository in _REAL.items():
        files = [hf_hub_download(repository, f"onnx/{own}.onnx") for own in _FILES]
        commands: list[Command] = [
            [PRODUCT, "compare", *files, "--data", f"{name}.npz"],
            [sys.executable, "-c", _SCRIPT, f"{name}.npz", *files],
        ]
        ours, plain = (measure(command, memory=True, codes=(0, 1)) for command in commands)
        print(
            f"{name}: {ours.seconds:.0f} s, {ours.seconds / plain.seconds:.0f}x the script's; "
            f"{ours.megabytes:,.0f} MB, {ours.megabytes / plain.megabytes:.1f}x"
        )


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    with scratch():
        for part in sys.argv[1:] or ("ruined", "real"):
            {"ruined": ruined, "real": real}[part]()
