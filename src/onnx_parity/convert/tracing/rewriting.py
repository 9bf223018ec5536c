"""Makes a copy of a function in which calls, loops and tests go through hooks.

No special method sees `type(x)`, `x is None`, `table[x]` or an f-string. It works on bytecode,
since a function from a pickle or a notebook has no source.
"""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bytecode import BinaryOp, Bytecode, Instr

from onnx_parity.frameworks.code.ownership import is_users

NEWEST_PYTHON = (3, 13)  # whose instructions are all known here
_MARK = "rewritten by onnx-parity"
_NULL_IS_BELOW = sys.version_info < (3, 13)  # the function that is called
_TRUTH_TESTS = ("JUMP_IF_", "POP_JUMP_", "TO_BOOL", "UNARY_NOT")
_ENDS = {"JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "JUMP_FORWARD", "RAISE_VARARGS", "RERAISE"}
_ENDS |= {"RETURN_CONST", "RETURN_VALUE"}


class _Hook:
    """`values @ hook` calls it, which takes the same instructions in every release of Python."""

    def __init__(self, function: Callable[..., Any], constants: tuple[Any, ...]) -> None:
        self._function, self._constants = function, constants

    def __rmatmul__(self, values: tuple[Any, ...]) -> Any:
        return self._function(*values, *self._constants)


def is_rewritten(code: types.CodeType) -> bool:
    return any(constant is _MARK for constant in code.co_consts)


@functools.lru_cache(maxsize=1024)
def has_handler(code: types.CodeType) -> bool:
    """Tell whether a function has a `try` or a `with`."""
    return any(step.opname == "PUSH_EXC_INFO" for step in dis.get_instructions(code))


class Rewriter:
    def __init__(self, hooks: Mapping[str, Callable[..., Any]]) -> None:
        self._hooks = hooks
        self._codes: dict[int, tuple[types.CodeType, types.CodeType]] = {}

    def function(self, function: types.FunctionType) -> types.FunctionType:
        if is_rewritten(function.__code__):
            return function
        copy = types.FunctionType(
            self._code(function.__code__),
            function.__globals__,
            function.__name__,
            function.__defaults__,
            function.__closure__,
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    def implicit_methods(self, cls: type) -> Iterator[Callable[[], None]]:
        """Rewrite in place what Python calls without a call in the code. Yield how to undo each."""
        for name, member in (own for base in cls.__mro__ for own in vars(base).items()):
            functions = [member] if name.startswith("__") and name.endswith("__") else []
            if isinstance(member, property):
                functions = [member.fget, member.fset]
            elif isinstance(member, functools.cached_property):
                functions = [member.func]
            for own in functions:
                if inspect.isfunction(own) and is_users(own) and not is_rewritten(own.__code__):
                    yield functools.partial(setattr, own, "__code__", own.__code__)
                    own.__code__ = self._code(own.__code__)

    def _code(self, code: types.CodeType) -> types.CodeType:
        if id(code) not in self._codes:  # holding the original keeps its id unique
            listing = Bytecode.from_code(code)
            listing[:] = list(self._steps(list(listing), _carried_names(code)))
            new = listing.to_code()
            self._codes[id(code)] = code, new.replace(co_consts=(*new.co_consts, _MARK))
        return self._codes[id(code)][1]

    def _steps(self, steps: list[Any], carried: Iterator[list[str]]) -> Iterator[Any]:
        instructions = [None, *(step for step in steps if isinstance(step, Instr)), None]
        neighbours = zip(instructions, instructions[2:], strict=False)
        for step in steps:
            if not isinstance(step, Instr):
                yield step
                continue
            before, after = next(neighbours)
            names = next(carried) if step.name == "GET_ITER" else []
            for new in self._replacement(step, before, after, names):
                new.location = step.location
                yield new

    def _hook(self, name: str, count: int, *constants: Any) -> list[Instr]:
        """Replace `count` values on the stack by what a hook makes of them."""
        hook: Any = _Hook(self._hooks[name], constants)
        return [
            Instr("BUILD_TUPLE", count),
            Instr("LOAD_CONST", hook),
            Instr("BINARY_OP", BinaryOp.MATRIX_MULTIPLY),
        ]

    def _at_depth(self, name: str, depth: int) -> list[Instr]:
        if depth == 1:
            return self._hook(name, 1)
        return [Instr("SWAP", depth), *self._hook(name, 1), Instr("SWAP", depth)]

    def _replacement(self, step: Instr, before: Any, after: Any, carried: list[str]) -> list[Instr]:
        name, hook = step.name, self._hook
        argument: Any = step.arg
        if depth := _depth_of_callable(step, before, after):
            return [*self._at_depth("callable", depth), step]
        match name:
            case "LOAD_CONST" if isinstance(argument, types.CodeType):
                return [Instr(name, self._code(argument))]
            case "LOAD_METHOD" | "LOAD_ATTR":
                is_method, attribute = (
                    argument if isinstance(argument, tuple) else (name == "LOAD_METHOD", argument)
                )
                return [*hook("attribute", 1, attribute), *_null(is_method)]
            case "LOAD_SUPER_ATTR":
                plain: Any = (False, *argument[1:])
                return [Instr(name, plain), *_null(argument[0])]
            case "STORE_ATTR":
                return [*hook("store", 2, argument), Instr("POP_TOP")]
            case "BINARY_SUBSCR":
                return hook("item", 2)
            case "BINARY_SLICE":
                return [Instr("BUILD_SLICE", 2), *hook("item", 2)]
            case "IS_OP":
                return hook("is", 2, bool(argument))
            case "CONTAINS_OP":
                return hook("in", 2, bool(argument))
            case "BINARY_OP" if argument == BinaryOp.REMAINDER:
                return hook("percent", 2)
            case "COMPARE_OP":
                return [*hook("compared", 2), Instr("UNPACK_SEQUENCE", 2), step]
            case "BINARY_OP":
                return [*self._at_depth("operand", 2), *self._at_depth("operand", 1), step]
            case "FORMAT_VALUE":
                convert = (None, str, repr, ascii)[argument & 3]
                return (
                    hook("format", 2, convert) if argument & 4 else hook("format", 1, "", convert)
                )
            case "FORMAT_SIMPLE":
                return hook("format", 1, "", None)
            case "FORMAT_WITH_SPEC":
                return hook("format", 2, None)
            case "CONVERT_VALUE":
                return hook("format", 1, "", (None, str, repr, ascii)[argument])
            case "BUILD_STRING":
                return hook("join", argument)
            case "BUILD_LIST" | "BUILD_MAP" | "BUILD_SET" if not argument:
                return [step, *hook("container", 1)]
            case "GET_ITER":
                return [*hook("loop", 1, carried), step]
            case "UNPACK_SEQUENCE":
                return [*hook("unpack", 1, argument), step]
            case "MATCH_CLASS" | "MATCH_MAPPING" | "MATCH_SEQUENCE":
                return [*self._at_depth("match", 3 if name == "MATCH_CLASS" else 1), step]
            case _ if name.endswith("_NONE"):
                return [*hook("none", 1), step]
            case _ if name.startswith(_TRUTH_TESTS):
                # From 3.13 on a jump takes only a bool, which `in` and `is` are trusted to give.
                needs_bool = "TO_BOOL" in dis.opmap and name != "TO_BOOL"
                return [*hook("operand", 1), *([Instr("TO_BOOL")] if needs_bool else []), step]
        return [step]


def _null(is_method: bool) -> list[Instr]:
    if not is_method:
        return []
    return [Instr("PUSH_NULL"), *([Instr("SWAP", 2)] if _NULL_IS_BELOW else [])]


def _depth_of_callable(step: Any, before: Any, after: Any) -> int:
    """Return how deep in the stack a function lies, at the first instruction of its call."""
    if getattr(before, "name", "") in ("KW_NAMES", "PRECALL"):
        return 0
    match step.name:
        case "KW_NAMES":
            count = after.arg
        case "PRECALL" | "CALL":
            count = step.arg
        case "CALL_KW":
            count = step.arg + 1
        case "CALL_FUNCTION_EX":
            count = 1 + (step.arg & 1)
        case _:
            return 0
    return int(count) + (1 if _NULL_IS_BELOW else 2)


def _carried_names(code: types.CodeType) -> Iterator[list[str]]:
    """For each `GET_ITER`, name the variables that its loop sets and a later turn or line reads."""
    steps = list(dis.get_instructions(code))
    places = {step.offset: place for place, step in enumerate(steps)}
    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    following = []
    for place, step in enumerate(steps):
        own = [] if step.opname in _ENDS else [place + 1]
        own += [places[step.argval]] if step.opcode in dis.hasjrel else []
        own += [places[h.target] for h in handlers if h.start <= step.offset < h.end]
        following.append([other for other in own if other < len(steps)])
    for place, step in enumerate(steps):
        if step.opname == "GET_ITER":
            head = next(n for n in range(place + 1, len(steps)) if not _is_prefix(steps[n]))
            is_statement = steps[head].opname == "FOR_ITER"
            yield list(_carried(steps, following, head)) if is_statement else []


def _is_prefix(step: dis.Instruction) -> bool:
    return step.opname == "EXTENDED_ARG"


def _carried(steps: list[dis.Instruction], following: list[list[int]], head: int) -> Iterator[str]:
    def reached(start: int, is_barrier: Callable[[int], bool]) -> set[int]:
        seen, waiting = set(), [start]
        while waiting:
            if (place := waiting.pop()) not in seen:
                seen.add(place)
                waiting += [] if is_barrier(place) else following[place]
        return seen

    uses = [_uses(step) for step in steps]
    body = reached(head + 1, head.__eq__)
    stored = {name for place in body for name, is_read in uses[place] if not is_read}
    for name in sorted(stored):
        firsts = [next((is_read for own, is_read in use if own == name), None) for use in uses]
        touches = [first is not None for first in firsts]
        if any(firsts[place] for place in reached(head, touches.__getitem__)):
            yield name


def _uses(step: dis.Instruction) -> list[tuple[str, bool]]:
    """Return the variables of an instruction in order, and whether it reads each."""
    name = step.opname
    if name == "LOAD_FAST_AND_CLEAR" or not name.startswith(("LOAD_", "STORE_")):
        return []
    if not any(place in name for place in ("FAST", "DEREF", "CLOSURE")):
        return []
    names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
    verbs = [word for word in name.split("_") if word in ("LOAD", "STORE")]
    return [(own, verb == "LOAD") for own, verb in zip(names, verbs, strict=True)]
