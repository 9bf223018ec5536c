"""onnxruntime."""

import functools
import re
from pathlib import Path

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as native

from onnx_parity.core.errors import describe
from onnx_parity.core.files import Source
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines import ort_values, providers
from onnx_parity.engines.session import Feeds, Session, UnavailableError, UnsupportedError

_LEVELS = {
    "none": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
_UNSUPPORTED = re.compile(
    r"Opset \d+ is under development|Unsupported model IR version: \d+"
    r"|\S+ is not a registered function/op|No Op registered for \w+ with domain_version of \d+"
    r"|Batchwise recurrent operations .* are not supported|Unsupported pooling size"
    r"|Non per-tensor quantization is not supported|trainingMode is not supported"
    r"|Training mode does not support BN opset 14"
    r"|Provider type for \w+ node with name '.*' is not set"  # no provider has a kernel for it
)
# The CUDA provider loads these on first use, and reports their absence as NOT_IMPLEMENTED.
_NO_LIBRARY = re.compile(r"cu[A-Z]+ is unavailable.*")
_FATAL_ONLY = 4  # errors reach the report as exceptions


def is_ort_format(source: Source) -> bool:
    return isinstance(source, bytes) and source[4:8] == b"ORTM"


def _raise_if_unsupported(error: Exception) -> None:
    if absent := _NO_LIBRARY.search(str(error)):
        raise UnavailableError(absent[0]) from error
    if isinstance(error, native.NotImplemented):
        raise UnsupportedError(describe(error)) from error
    if lacks := _UNSUPPORTED.search(str(error)):
        raise UnsupportedError(f"it says {lacks[0]!r}") from error
    if "Failed to construct locale" in str(error):
        raise UnsupportedError(
            "the model needs a locale that this machine lacks. Install it (by default "
            "en_US.UTF-8), or export with the option locale='C.UTF-8'"
        ) from error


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
    model_format = "ORT" if is_ort_format(source) else "ONNX"  # whatever its suffix
    options.add_session_config_entry("session.load_model_format", model_format)
    options.log_severity_level = _FATAL_ONLY
    chosen = ["CPUExecutionProvider"] if spec.provider is None else providers.attach(options, spec)
    create = functools.partial(
        onnxruntime.InferenceSession,
        source,
        options,
        providers=chosen,
        enable_fallback=0,
        disabled_optimizers=set(spec.disabled_optimizers),
    )
    try:
        session = create() if spec.provider is None else providers.started(create, spec)
    except Exception as error:
        _raise_if_unsupported(error)
        raise
    names = [output.name for output in session.get_outputs()]
    is_raw = ort_values.needs_raw(session)

    def run(feeds: Feeds) -> dict[str, object]:
        try:
            outputs = (
                ort_values.run_raw(session, feeds) if is_raw else session.run(None, dict(feeds))
            )
        except Exception as error:
            _raise_if_unsupported(error)
            raise
        return dict(zip(names, map(ort_values.dense, outputs), strict=True))

    one_row = {tuple(value.shape[:1]) for value in session.get_inputs()} == {(1,)}
    if spec.provider is None:
        return Session(run, takes_one_row=one_row)
    return Session(
        run, providers.device_of(spec), providers.placement_of(session, spec.provider), one_row
    )
