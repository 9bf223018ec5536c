"""onnxruntime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as native

from onnx_parity.errors import ParityError, describe
from onnx_parity.suites.schema import TargetSpec
from onnx_parity.targets import providers
from onnx_parity.targets.session import Feeds, Session, Source, UnsupportedError

_LEVELS = {
    "none": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
_FATAL_ONLY = 4  # errors reach the report as exceptions


def load(source: Source, spec: TargetSpec, keep_optimized: Path | None = None) -> Session:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = _LEVELS[spec.optimization]
    options.intra_op_num_threads, options.inter_op_num_threads = spec.threads, 1
    for library in spec.custom_op_libraries:
        options.register_custom_ops_library(library)
    if keep_optimized is not None:
        options.optimized_model_filepath = str(keep_optimized)
        if isinstance(source, Path):  # it may be over 2 GB
            entry = "session.optimized_model_external_initializers_"
            options.add_session_config_entry(entry + "file_name", f"{keep_optimized.name}.data")
            options.add_session_config_entry(entry + "min_size_in_bytes", str(1 << 20))
    options.add_session_config_entry("session.load_model_format", "ONNX")  # whatever its suffix
    options.log_severity_level = _FATAL_ONLY
    chosen = ["CPUExecutionProvider"] if spec.provider is None else providers.attach(options, spec)
    try:
        session = onnxruntime.InferenceSession(source, options, providers=chosen, enable_fallback=0)
    except native.NotImplemented as error:
        raise UnsupportedError(describe(error)) from error
    except Exception as error:
        if "Failed to construct locale" not in str(error):
            raise
        raise ParityError(
            "the model needs a locale that this machine lacks. Install it (by default "
            "en_US.UTF-8), or export with the option locale='C.UTF-8'"
        ) from error
    names = [output.name for output in session.get_outputs()]

    def run(feeds: Feeds) -> dict[str, object]:
        return dict(zip(names, map(_dense, session.run(None, dict(feeds))), strict=True))

    one_row = {tuple(value.shape[:1]) for value in session.get_inputs()} == {(1,)}
    if spec.provider is None:
        return Session(run, takes_one_row=one_row)
    return Session(
        run, providers.device_of(spec), providers.nodes_placed(session, spec.provider), one_row
    )


def _dense(value: Any) -> Any:
    if not isinstance(value, native.SparseTensor):
        return value
    dense = np.zeros(value.dense_shape(), value.values().dtype)
    indices = value.get_coo_data().indices()
    if indices.ndim == 1:
        dense.flat[indices] = value.values()
    else:
        dense[tuple(indices.T)] = value.values()
    return dense
