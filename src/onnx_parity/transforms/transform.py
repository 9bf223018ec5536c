"""`Transform`: an ONNX model in, an ONNX model out."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from onnx_parity.core.errors import ParityError
from onnx_parity.core.plugins import import_all, resolve
from onnx_parity.core.results.check import OWN_CASES
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import MODEL_FILE, Bundle, RewrittenModel
from onnx_parity.core.suites.names import RESERIALIZERS
from onnx_parity.core.suites.schema import Suite
from onnx_parity.core.suites.tools import ReserializerSpec
from onnx_parity.engines.processes.child import guarded
from onnx_parity.engines.processes.commands import CommandError, run_command
from onnx_parity.transforms import builtin
from onnx_parity.transforms.folders import reserialize_all


@dataclass(frozen=True)
class Transform:
    """A built-in round trip or optimizer, a user's function, or an outside program."""

    name: str
    spec: ReserializerSpec
    folder: str  # where a user's function is looked for

    @classmethod
    def named(cls, name: str, suite: Suite) -> "Transform":
        return cls(name, suite.reserializer(name), suite.folder)

    def apply(self, model: bytes) -> RewrittenModel:
        """Return the files that it wrote, or why there are none."""
        # New folders each time: a stale output cannot pass, and saving external data appends.
        with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
            try:
                with guarded(f"reserialize {self.name}"):
                    return RewrittenModel(self._files(model, Path(scratch)))
            except builtin.NothingToDoError as reason:
                return RewrittenModel(skipped=str(reason))
            except (Exception, SystemExit) as error:
                failed = _failed(error)
                return replace(failed, error=str(failed.error).replace(scratch, "..."))

    def _files(self, model: bytes, scratch: Path) -> dict[str, bytes]:
        source, target, printed = scratch / "in" / MODEL_FILE, scratch / "out" / MODEL_FILE, ""
        source.parent.mkdir()
        target.parent.mkdir()
        source.write_bytes(model)
        if self.spec.command:
            printed = run_command(self.spec, scratch, input=source, output=target)
        elif self.spec.function:
            rewritten = resolve(self.spec.function, self.folder)(onnx.load(source))
            if not isinstance(rewritten, onnx.ModelProto):
                raise ParityError(f"it returned {type(rewritten).__name__}, not an onnx.ModelProto")
            onnx.save(rewritten, target)
        else:
            if self.name not in builtin.REGISTERED:
                import_all(builtin.__name__)
            builtin.REGISTERED[self.name](source, target)
        if not target.is_file():
            raise CommandError("it ended without writing the output file", printed)
        written = sorted(path for path in target.parent.rglob("*") if path.is_file())
        return {path.relative_to(target.parent).as_posix(): path.read_bytes() for path in written}


def with_rewritten(bundle: Bundle, suite: Suite) -> Bundle:
    """Add the results of the suite's reserializers that work file by file."""
    names = suite.reserializers_per("file") if bundle.batches else []
    found = {name: Transform.named(name, suite).apply(bundle.model) for name in names}
    # Nobody chose the default ones, so one that says it lacks a feature fails no user's model.
    if bundle.case.startswith(OWN_CASES) and set(RESERIALIZERS) <= set(names):
        for name in (n for n in RESERIALIZERS if found[n].error_type == "NotImplementedError"):
            found[name] = RewrittenModel(skipped=f"{name} cannot do this: {found[name].error}")
    return replace(bundle, rewritten=found)


def rewrite_folder(
    suite: Suite, name: str, models: Mapping[str, bytes]
) -> dict[str, RewrittenModel]:
    """Call a reserializer once for the models of all cases."""
    return {
        case: RewrittenModel(outcome) if isinstance(outcome, dict) else _failed(outcome)
        for case, outcome in reserialize_all(suite.reserializer(name), models).items()
    }


def _failed(error: BaseException) -> RewrittenModel:
    failure = Failure.of(error)
    return RewrittenModel({}, failure.reason, None, failure.log, failure.type, failure.error_type)
