"""Runs model.onnx on the inputs beside it, and compares its outputs with the expected ones."""

import importlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

Run = Callable[[dict[str, Any]], dict[str, Any]]


def cannot_run(why: str) -> NoReturn:
    print(why)
    sys.exit(2)  # 1 means that the fault is there


def on_onnxruntime(model: Path, target: dict[str, Any]) -> Run:
    import onnxruntime as ort

    levels = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED"}
    level = "ORT_" + levels.get(target["optimization"], "ENABLE_ALL")
    options, provider = ort.SessionOptions(), target["provider"] or "CPUExecutionProvider"
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    for library in target["custom_op_libraries"]:
        options.register_custom_ops_library(library)
    if target["plugin"]:
        library = importlib.import_module(target["plugin"]).get_library_path()
        ort.register_execution_provider_library(target["plugin"], library)
        devices = [device for device in ort.get_ep_devices() if device.ep_name == provider]
        options.add_provider_for_devices(devices[:1], target["provider_options"])
    session = ort.InferenceSession(
        model.read_bytes(),
        options,
        providers=None if target["plugin"] else [(provider, target["provider_options"])],
        disabled_optimizers=set(target["disabled_optimizers"]),
    )
    if provider not in session.get_providers():
        cannot_run(f"{provider} did not start, so this machine cannot show the fault.")
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True))


def on_another_engine(model: Path, target: dict[str, Any], names: list[str]) -> Run:
    engine = target["engine"]
    if engine == "reference":
        evaluator = importlib.import_module("onnx.reference").ReferenceEvaluator(str(model))
        return lambda feeds: dict(
            zip(evaluator.output_names, evaluator.run(None, feeds), strict=True)
        )
    if engine == "openvino":
        core = importlib.import_module("openvino").Core()
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return lambda feeds: dict(zip(names, compiled(feeds).to_tuple(), strict=False))
    if engine == "tract":
        plan = importlib.import_module("tract").onnx().load(model).into_model().into_runnable()
        return lambda feeds: {
            name: value.to_numpy()
            for name, value in zip(names, plan.run(list(feeds.values())), strict=False)
        }
    if not target["backend"]:
        cannot_run(f"This script cannot run the engine {engine}.")
    module, _, name = target["backend"].partition(":")
    backend: Any = importlib.import_module(module)
    prepared = (getattr(backend, name) if name else backend).prepare(
        importlib.import_module("onnx").load(model), "CPU"
    )
    return lambda feeds: dict(zip(names, prepared.run(list(feeds.values())), strict=False))


def flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, list):
        yield (name + "?", np.empty(0)) if value is None else (name, np.asarray(value))
    elif not value:
        yield name + "[]", np.empty(0)
    elif isinstance(value[0], dict):  # ZipMap's rows
        keys = sorted(value[0])
        yield name + "{keys}", np.array(keys)
        yield name + "{}", np.array([[row[key] for key in keys] for row in value], np.float32)
    else:
        for index, item in enumerate(value):
            yield from flattened(f"{name}[{index}]", item)


def difference(want: Any, got: Any, allowed: Any, same_types: bool) -> str | None:
    if got is None or got.shape != want.shape:
        return f"expected the shape {want.shape}, got {None if got is None else got.shape}"
    if want.dtype.kind == "U":
        got = got.astype(str)
    elif same_types and got.dtype.isbuiltin == 1 and got.dtype != want.dtype:
        return f"expected the type {want.dtype}, got {got.dtype}"
    bad = np.asarray(want != got)
    if want.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            near = np.abs(want.astype(float) - got.astype(float)) <= allowed
        bad = bad & ~near & ~(np.isnan(want) & np.isnan(got.astype(float)))
    if not bad.any():
        return None
    values = f"\n  expected {want[bad][:6]}\n  got      {got[bad][:6]}"
    return f"{bad.sum()} of {bad.size} values differ{values}"


def main(folder: Path) -> int:
    for name in ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT"):
        os.environ.setdefault(name, "1")
    case, model = json.loads((folder / "case.json").read_text()), folder / "model.onnx"
    arrays = np.load(folder / "values.npz")

    def value_of(stored: Any) -> Any:
        if isinstance(stored, str):
            return (
                arrays[stored].astype(object)
                if arrays[stored].dtype.kind == "U"
                else arrays[stored]
            )
        if isinstance(stored, dict):
            return dict(stored["map"])
        return stored and [value_of(item) for item in stored]

    if case["is_invalid"]:
        checker = importlib.import_module("onnx.checker")
        try:
            checker.check_model(str(model))
        except Exception as error:
            print(f"onnx.checker: {error}\nThe fault is there.")
            return 1
    target, feeds = case["target"], {name: value_of(v) for name, v in case["inputs"].items()}
    is_ort = target["engine"] == "onnxruntime"
    run = (
        on_onnxruntime(model, target)
        if is_ort
        else on_another_engine(model, target, list(case["expected"]))
    )
    if any(
        isinstance(value, list) and value and isinstance(value[0], dict) for value in feeds.values()
    ):
        rows = [
            run(dict(zip(feeds, row, strict=True))) for row in zip(*feeds.values(), strict=True)
        ]
        outputs = {
            n: [x for r in rows for x in r[n]]
            if isinstance(v, list)
            else np.concatenate([r[n] for r in rows])
            for n, v in rows[0].items()
        }
    else:
        outputs = run(feeds) if case["expected"] or feeds else {}
    actual = dict(leaf for name, value in outputs.items() for leaf in flattened(name, value))
    print("inputs:", feeds)
    found = 0
    for name, key in case["expected"].items():
        allowed = arrays[case["allowed"][name]] if name in case["allowed"] else 0
        if message := difference(arrays[key], actual.get(name), allowed, case["same_types"]):
            print(f"{name}, against {case['expected_by']}: {message}")
            found += 1
    print("The fault is there." if found else "The outputs agree.")
    return int(found > 0)


if __name__ == "__main__":
    try:
        sys.exit(main(Path(__file__).parent.joinpath(*sys.argv[1:])))
    except ImportError as absent:
        cannot_run(f"{absent}. Run: pip install -r requirements.txt")
