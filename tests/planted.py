"""Faults to plant: cases, reserializers and engines that suites in the tests name."""

import ctypes
import os
import resource
import signal
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime.backend
from onnx.backend.base import Backend
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from onnx_parity.catalogue.case import Case, GraphRules, convert
from onnx_parity.engines.targets import onnxruntime as ort


def segfault(*_):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def hang(*_):
    """Sleep in native code that holds the interpreter's lock and ignores polite signals."""
    Path("hanging").touch()
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    ctypes.PyDLL(None).sleep(3600)


def _attribute(model, name):
    return next(a for node in model.graph.node for a in node.attribute if a.name == name)


def change_weight(model):
    _attribute(model, "coefficients").floats[1] *= 1.01
    return model


def nudge_weight(model):
    _attribute(model, "coefficients").floats[1] *= 1 + 1e-6
    return model


def change_bias(model):
    for tensor in (t for t in model.graph.initializer if t.name == "intercepts1"):
        tensor.float_data[0] += 1
    return model


def add_500(model):
    last = model.graph.node[-1]
    name, last.output[0] = last.output[0], "right"
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["500"], value_float=500.0))
    model.graph.node.add(op_type="Add", input=["right", "500"], output=[name])
    return model


def skips_relu(source, spec):
    model = onnx.load_from_string(source)
    for node in (node for node in model.graph.node if node.op_type == "Relu"):
        node.op_type = "Identity"
    return ort.load(model.SerializeToString(), spec)


def round_floats(model):
    for attribute in (a for node in model.graph.node for a in node.attribute):
        attribute.floats[:] = [round(value, 5) for value in attribute.floats]
    return model


def rename_output(model):
    old = model.graph.output[-1].name
    model.graph.output[-1].name = "renamed"
    for node in model.graph.node:
        node.output[:] = ["renamed" if name == old else name for name in node.output]
    return model


def drop_output(model):
    del model.graph.output[-1]
    return model


def add_output(model):
    model.graph.node.add(op_type="Identity", input=["X"], output=["echo"])
    model.graph.output.append(model.graph.input[0])
    model.graph.output[-1].name = "echo"
    return model


def fix_batch_size(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 40
    return model


def unsort_nodes(model):
    model.graph.node.add(op_type="Identity", input=["later"], output=["unused"])
    model.graph.node.add(op_type="Identity", input=["X"], output=["later"])
    return model


class CrashesInTraining(StandardScaler):
    fit = segfault


def cases():
    def case(name, estimator=None, data="regression", change=None, **more):
        estimator = Ridge() if estimator is None else estimator
        if change:
            more["convert"] = lambda *arguments: change(convert(*arguments))
        return Case(f"planted/{name}", "planted", estimator, data, **more)

    classifier = {"estimator": LogisticRegression(), "data": "binary", "options": {"zipmap": False}}
    yield case("healthy")
    yield case("long-sum", RandomForestRegressor(30, max_depth=3))  # inexact on any processor
    yield case("changed-weight", change=change_weight)
    yield case("renamed-output", change=rename_output, graph=GraphRules(outputs=("variable",)))
    yield case("dropped-output", change=drop_output, **classifier)
    yield case("added-output", change=add_output)
    yield case("invalid", change=unsort_nodes)
    yield case("crash-in-training", CrashesInTraining())
    yield case("crash-in-conversion", convert=segfault)
    yield case("hang-in-conversion", convert=hang)
    yield Case("planted/no-case", "planted", None)


def _engine(change):
    def load(source, spec):
        session = ort.load(source, spec)
        return replace(session, run=lambda feeds: change(feeds, session.run(feeds)))

    return load


def _is_single(feeds):
    return len(feeds["X"]) == 1


crashes_on_one_row = _engine(lambda feeds, outputs: segfault() if _is_single(feeds) else outputs)
hangs_on_one_row = _engine(lambda feeds, outputs: hang() if _is_single(feeds) else outputs)
scales_outputs = _engine(lambda _, outputs: {k: v * np.float32(1.001) for k, v in outputs.items()})
drifts = _engine(lambda _, outputs: {k: v * np.float32(1.000005) for k, v in outputs.items()})
shifts_outputs = _engine(lambda _, outputs: {k: v + 1 for k, v in outputs.items()})
widens_outputs = _engine(lambda _, outputs: {k: v.astype(float) for k, v in outputs.items()})
flattens_outputs = _engine(lambda _, outputs: {k: v.ravel() for k, v in outputs.items()})
returns_one_row = _engine(lambda _, outputs: {k: v[:1] for k, v in outputs.items()})
returns_nothing = _engine(lambda _, outputs: {})


class NegatingBackend(Backend):
    @classmethod
    def prepare(cls, model, device="CPU"):
        prepared = onnxruntime.backend.prepare(model, device)
        return SimpleNamespace(run=lambda inputs: [-value for value in prepared.run(inputs)])


class HalvingBackend(Backend):
    @classmethod
    def prepare(cls, model, device="CPU"):
        prepared = onnxruntime.backend.prepare(model, device)
        return SimpleNamespace(run=lambda inputs: [v.astype("e") for v in prepared.run(inputs)])


class DecliningBackend(Backend):
    @classmethod
    def prepare(cls, model, device="CPU"):
        raise NotImplementedError("no Add")


class CrashingBackend(Backend):
    prepare = segfault


def works_once(source, spec):
    """A baseline that loads at the export stage, and not on the worker that comes after."""
    os.close(os.open(spec.description, os.O_CREAT | os.O_EXCL))
    return ort.load(source, spec)


def waits_at_the_gate(source, spec):
    """Stay mid-shard for as long as the test keeps a file there."""
    gate = Path(spec.description)
    gate.with_name(f"waiting-{os.getppid()}").touch()
    while gate.exists():
        time.sleep(0.1)
    return ort.load(source, spec)


def falls_back_to_the_cpu(source, spec):
    return ort.load(source, spec.model_copy(update={"provider": None}))


def profile_on_webgpu():
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == "WebGpuExecutionProvider"]
    options.add_provider_for_devices(devices, {})
    session = onnxruntime.InferenceSession("model.onnx", options)
    session.run(None, {"X": np.load("rows.npy")})
    return session.end_profiling()


def forest():
    rows = np.random.default_rng(0).normal(size=(60, 3)).astype("f")
    return RandomForestRegressor(3, random_state=0).fit(rows, rows.sum(axis=1)), rows


def slower_on_1_28(source, spec):
    """That release of onnxruntime runs the file twice."""
    session = ort.load(source, spec)
    if not onnxruntime.__version__.startswith("1.28"):
        return session
    return replace(session, run=lambda feeds: session.run(feeds) and session.run(feeds))
