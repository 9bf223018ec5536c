"""Records which lines of the user's code run while it answers."""

import contextlib
import dis
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, FrameType, TracebackType
from typing import Any

from onnx_parity.frameworks.code.calls import tracing
from onnx_parity.frameworks.code.contents import ANSWERING, TRAINING, code_objects
from onnx_parity.frameworks.code.ownership import is_users_module

Line = tuple[str, int]  # a file's path or else a function's name, and a number


class Lines:
    def __init__(self, functions: Sequence[Any]) -> None:
        """`functions` are those that the code can name. They count once a running one does."""
        self._functions = functions
        self._files: dict[CodeType, str] = {}
        self._left: dict[CodeType, set[int]] = {}  # of the code that takes part in answering
        self._ignored: set[int] = set()  # by id, since hashing code is slow
        self._kept: list[CodeType] = []  # so that those ids stay theirs
        self._run: set[Line] = set()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with tracing(self._on_call):
            yield

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if id(code) in self._ignored:
            return None
        if code not in self._left and is_users_module(frame.f_globals.get("__name__")):
            self._add(code, frame.f_globals)
        if not self._left.get(code):
            self._ignored.add(id(code))
            self._kept.append(code)
            return None
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        left = self._left[frame.f_code]
        if event == "line" and frame.f_lineno in left:
            left.remove(frame.f_lineno)
            self._run.add((self._files[frame.f_code], frame.f_lineno))
            frame.f_trace_lines = bool(left)
        return self._on_line

    def _add(self, function: CodeType, module: Mapping[str, Any]) -> None:
        if function in self._left or not _answers(function):
            return
        for code in code_objects(function):
            self._left.setdefault(code, _lines_of(code))
            self._files.setdefault(code, file_of(function, module))
            names = {*code.co_names, *code.co_freevars}.difference(ANSWERING)
            for helper in (own for own in self._functions if own.__code__.co_name in names):
                self._add(helper.__code__, helper.__globals__)

    def every(self) -> list[Line]:
        return sorted({(self._files[own], n) for own in self._left for n in _lines_of(own)})

    def not_run(self) -> list[Line]:
        left = {(self._files[code], n) for code, own in self._left.items() for n in own}
        return sorted(left - self._run)


def line_name(line: Line) -> str:
    return f"{Path(line[0]).name}:{line[1]}"


def file_of(code: CodeType, module: Mapping[str, Any]) -> str:
    """cloudpickle drops the file's name from code, and a notebook's functions have no file."""
    if not code.co_filename.startswith("<"):
        return code.co_filename
    return str(module.get("__file__") or f"{code.co_qualname.partition('.<locals>')[0]}()")


def _is_installed(code: CodeType) -> bool:
    return "site-packages" in code.co_filename or "dist-packages" in code.co_filename


def _answers(code: CodeType) -> bool:
    name = code.co_name
    is_special = name == "<module>" or (name.startswith("__") and name != "__call__")
    return not (is_special or name in TRAINING or _is_installed(code))


def _lines_of(code: CodeType) -> set[int]:
    """The first line is that of `def`, unless the whole function stands on it."""
    lines = {number for _, _, number in code.co_lines() if number}
    return lines - {code.co_firstlineno} or lines


def can_raise(functions: Sequence[Any]) -> bool:
    """Tell whether any of them has a `raise` or an `assert`."""
    every = (code for own in functions for code in code_objects(own.__code__))
    return any(own.opname == "RAISE_VARARGS" for c in every for own in dis.get_instructions(c))


def raising_line(error: BaseException) -> Line | None:
    """Return the user's own `raise` or `assert` that an exception comes from, if it does.

    One that only passes on a library's error in other words does not count.
    """
    if error.__context__ is not None:
        return raising_line(error.__context__)
    last: TracebackType | None = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or not is_users_module(last.tb_frame.f_globals.get("__name__")):
        return None
    code = last.tb_frame.f_code
    is_explicit = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    line = file_of(code, last.tb_frame.f_globals), last.tb_lineno
    return line if is_explicit and not _is_installed(code) else None
