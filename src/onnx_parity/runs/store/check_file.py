"""A run's checks in a temporary file, from which they are read a few cases at a time."""

import json
import tempfile
from collections.abc import Iterable, Iterator

from onnx_parity.core.results.check import Check, by_case

_PART_BYTES = 1 << 20
_ENCODER = json.JSONEncoder(allow_nan=False, separators=(",", ":"))


class CheckFile:
    """Each case is one line: the JSON of its checks, with commas between them."""

    def __init__(self, checks: Iterable[Check] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}
        self.put(checks)

    def __enter__(self) -> "CheckFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def cases(self) -> list[str]:
        return list(self._places)

    def put(self, checks: Iterable[Check]) -> None:
        """Take all checks of some cases, in place of any that these had."""
        for case, own in by_case(checks).items():
            values = [check.to_dict(brief=True) for check in own]
            self.put_line(case, _ENCODER.encode(values)[1:-1].encode())

    def put_line(self, case: str, line: bytes) -> None:
        self._places[case] = self._file.seek(0, 2), len(line)
        self._file.write(line)

    def lines(self, cases: Iterable[str]) -> Iterator[bytes]:
        for start, size in (self._places[case] for case in cases if case in self._places):
            self._file.seek(start)
            yield self._file.read(size)

    def get(self, cases: Iterable[str]) -> list[Check]:
        return list(map(Check.from_dict, json.loads(b"[%s]" % b",".join(self.lines(cases)))))

    def parts(self) -> Iterator[list[Check]]:
        cases, size = [], 0
        for case, (_, own) in self._places.items():
            cases.append(case)
            if (size := size + own) > _PART_BYTES:
                yield self.get(cases)
                cases, size = [], 0
        yield self.get(cases)
