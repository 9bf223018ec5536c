"""An outside program that reads and writes ONNX's test layout."""

from pathlib import Path

from onnx_parity.core import protos
from onnx_parity.core.files import Source
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.processes.commands import CommandError
from onnx_parity.engines.programs import call_program, program_session
from onnx_parity.engines.session import Exchange, Feeds, Session, UnsupportedError, proto_of
from onnx_parity.graph.reading import real_inputs


def load(source: Source, spec: TargetSpec) -> Session:
    model, exchange = proto_of(source), Exchange()
    file = source if isinstance(source, bytes) else model.SerializeToString()
    if maps := [value for value in real_inputs(model) if value.type.HasField("map_type")]:
        raise UnsupportedError(f"the test layout has no batch of maps, for {maps[0].name}")

    def run(feeds: Feeds, folder: Path) -> dict[str, object]:
        data, path = folder / "test_data_set_0", folder / "model.onnx"
        path.write_bytes(file)
        protos.write_values(data, "input", real_inputs(model), feeds)
        printed = call_program(spec, exchange, folder, folder=folder, model=path, data=data)
        try:
            return protos.read_values(data, "output", model.graph.output)
        except ValueError as error:
            raise CommandError(f"it exited with 0, and {error}", printed) from None

    return program_session(run, spec, exchange)
