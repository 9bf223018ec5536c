"""A probe-style engine: probe.py MODEL OUTPUT_NAME OUT.raw. PROBE_GPU=1 puts it on WebGPU."""

import os
import sys
from pathlib import Path

import onnxruntime

PROVIDER = "WebGpuExecutionProvider"


def main(model: str, output: str, raw: str) -> None:
    options = onnxruntime.SessionOptions()
    # The inputs are initializers, so an optimizer would fold the whole graph away on the CPU.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if os.environ.get("PROBE_GPU") == "1":
        from onnxruntime_ep_webgpu import get_library_path

        onnxruntime.register_execution_provider_library("webgpu", get_library_path())
        devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
        options.add_provider_for_devices(devices[:1], {})
    session = onnxruntime.InferenceSession(model, options)
    Path(raw).write_bytes(session.run([output], {})[0].tobytes())
    groups = session.get_provider_graph_assignment_info()
    print(f"dispatches={sum(len(g.get_nodes()) for g in groups if g.ep_name == PROVIDER)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
