"""What a worker sends back. It stands alone, since its receiver imports whatever it imports."""

from dataclasses import dataclass, field

from onnx_parity.results.check import Check


@dataclass(frozen=True)
class Examined:
    checks: list[Check]
    bundle: bytes | None = None
    notes: list[str] = field(default_factory=list)
