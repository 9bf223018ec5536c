"""Engines that are outside programs: one that reads ONNX's test layout, and probe-style ones."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx

from onnx_parity import protos
from onnx_parity.comparison.leaves import Array, kind_of
from onnx_parity.errors import ParityError
from onnx_parity.files import Source
from onnx_parity.graphs import copy_of, real_inputs, spelled
from onnx_parity.isolation.commands import CommandError, run_command
from onnx_parity.suites.tools import TargetSpec
from onnx_parity.targets.session import (
    Exchange,
    Feeds,
    Session,
    UnsupportedError,
    proto_of,
)

_INITIALIZERS_NEED_NO_INPUT = 4  # since this IR version


def load_command(source: Source, spec: TargetSpec) -> Session:
    model, exchange = proto_of(source), Exchange()
    file = source if isinstance(source, bytes) else model.SerializeToString()
    if maps := [value for value in real_inputs(model) if value.type.HasField("map_type")]:
        raise UnsupportedError(f"the test layout has no batch of maps, for {maps[0].name}")

    def run(feeds: Feeds, folder: Path) -> dict[str, object]:
        data, path = folder / "test_data_set_0", folder / "model.onnx"
        path.write_bytes(file)
        protos.write_values(data, "input", real_inputs(model), feeds)
        said = _call(spec, exchange, folder, folder=folder, model=path, data=data)
        try:
            return protos.read_values(data, "output", model.graph.output)
        except ValueError as error:
            raise CommandError(f"it exited with 0, and {error}", said) from None

    return _session(run, spec, exchange)


def load_probe(source: Source, spec: TargetSpec) -> Session:
    model, exchange = proto_of(source), Exchange()
    for value in (*real_inputs(model), *model.graph.output):
        is_text = value.type.tensor_type.elem_type == onnx.TensorProto.STRING
        if not value.type.HasField("tensor_type") or (is_text and value in model.graph.output):
            raise UnsupportedError(f"a probe cannot pass {value.name}, {spelled(value.type)}")

    def run(feeds: Feeds, folder: Path) -> dict[str, object]:
        path, outputs = folder / "model.onnx", {}
        onnx.save(_baked(model, feeds), path)
        for number, value in enumerate(model.graph.output):
            like = (exchange.like or {}).get(value.name)
            if like is None or kind_of(like) == "string":
                raise ParityError(f"a probe needs the expected shape of {value.name}, and has none")
            raw = folder / f"output_{number}.raw"
            said = _call(spec, exchange, folder, model=path, name=value.name, output=raw)
            outputs[value.name] = _read_raw(raw, value.name, like, said)
        return dict(outputs)

    return _session(run, spec, exchange)


def _session(
    run: Callable[[Feeds, Path], dict[str, object]], spec: TargetSpec, exchange: Exchange
) -> Session:
    def in_new_folder(feeds: Feeds) -> dict[str, object]:  # so that no output can be a stale one
        with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
            return run(feeds, Path(scratch))

    return Session(in_new_folder, "its own device" if spec.on_device else "cpu", exchange=exchange)


def _call(spec: TargetSpec, exchange: Exchange, scratch: Path, **values: object) -> str:
    try:
        said = run_command(spec, scratch, **values)
    except CommandError as error:
        if error.code is None:  # a crash is never a skip, whatever it printed first
            raise
        found = spec.unsupported_pattern and re.search(spec.unsupported_pattern, error.output)
        if found or error.code == spec.unsupported_exit_code:
            raise UnsupportedError(f"it says so: {found[0] if found else error}") from None
        raise
    if spec.device_pattern is not None:
        counts = re.findall(spec.device_pattern, said)
        exchange.device_work = sum(int(n) for n in counts if n.isdecimal()) + (
            exchange.device_work or 0
        )
    return said


def _baked(model: onnx.ModelProto, feeds: Feeds) -> onnx.ModelProto:
    baked = copy_of(model)
    del baked.graph.input[:]
    baked.graph.initializer.extend(onnx.numpy_helper.from_array(v, n) for n, v in feeds.items())
    baked.ir_version = max(baked.ir_version, _INITIALIZERS_NEED_NO_INPUT)
    return baked


def _read_raw(file: Path, name: str, like: Array, said: str) -> Array:
    if not file.is_file():
        raise CommandError(f"it exited with 0, and wrote no file for the output {name}", said)
    size, wanted = file.stat().st_size, len(protos.to_raw(like))
    if size != wanted:
        expected = f"{like.dtype} {list(like.shape)} takes {wanted}"
        raise CommandError(f"it wrote {size} bytes for the output {name}, and {expected}", said)
    data_type = onnx.helper.np_dtype_to_tensor_dtype(like.dtype)
    return protos.from_raw(file.read_bytes(), data_type, like.shape)
