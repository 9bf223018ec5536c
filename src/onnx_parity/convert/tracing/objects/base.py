"""What all stand-ins share: an operation that is not in the tables fails the trace."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from onnx_parity.convert.tracing import lazy
from onnx_parity.convert.tracing.masks import Mask
from onnx_parity.convert.tracing.objects.nearest import advice_for
from onnx_parity.convert.tracing.objects.registry import METHODS
from onnx_parity.convert.tracing.trace import (
    current,
    deliberate,
    is_tracing,
    raising_place,
    users_frames,
)
from onnx_parity.core.errors import RefusedError, describe
from onnx_parity.frameworks.code.ownership import is_users_module

GAP = "..."  # in a message, for a value of the rows
OPERATORS = {
    "add": ("+", np.add),
    "sub": ("-", np.subtract),
    "mul": ("*", np.multiply),
    "truediv": ("/", np.divide),
    "floordiv": ("//", np.floor_divide),
    "mod": ("%", np.remainder),
    "pow": ("**", np.power),
    "and": ("&", np.bitwise_and),
    "or": ("|", np.bitwise_or),
    "xor": ("^", np.bitwise_xor),
    "matmul": ("@", np.matmul),
}
COMPARING = {
    "eq": ("==", np.equal),
    "ne": ("!=", np.not_equal),
    "lt": ("<", np.less),
    "le": ("<=", np.less_equal),
    "gt": (">", np.greater),
    "ge": (">=", np.greater_equal),
}
_UNARY = {
    "neg": ("-", np.negative),
    "pos": ("+", np.positive),
    "abs": ("abs", np.abs),
    "invert": ("~", np.invert),
}
_LONGEST = 100_000  # of a list that is searched for stand-ins


class StandIn:
    """The code reaches its attributes through `attribute` alone, and so never sees ours."""

    owner = ""  # its name in the tables of operations
    real_type: type = object
    outdated: RefusedError | None = None  # if it may have changed in a way that is not followed
    __pandas_priority__ = 10_000
    __array_priority__ = 10_000

    def attribute(self, name: str) -> Any:
        if found := METHODS.get((self.owner, name)):
            if found.is_attribute:
                return performed(name, found.run, self)
            return Bound(name, found.run, self)
        return self.real_type if name == "__class__" else self.other_attribute(name)

    def other_attribute(self, name: str) -> Any:
        if not hasattr(self.real_type, name):
            raise deliberate(AttributeError(f"{self.real_type.__name__} has no attribute {name!r}"))
        refuse_unknown(name)

    def special(self, name: str, *arguments: Any) -> Any:
        if (found := METHODS.get((self.owner, name))) is None:
            current().refuse(f"uses `{name}` on a {self.owner}, which cannot be traced")
        return performed(name, found.run, self, *arguments)

    def is_mutable(self) -> bool:
        return self.real_type in (list, set)

    def outdate(self) -> None:
        what = "changes in place what another variable shares, and uses that one later"
        self.outdated = current().refusal(what, "Call `.copy()` where you take it.")

    def truth(self) -> Mask:
        raise deliberate(ValueError(f"The truth value of a {self.owner} is ambiguous."))

    def is_none(self) -> Mask:
        return False

    def parts(self) -> list[Any]:
        """Return what a loop over it gives, where that is the same for every row."""
        current().refuse(f"unpacks a {self.owner} item by item", "Use a `for` loop, or `apply`.")

    def operated(self, symbol: str, function: Any, *operands: Any) -> Any:
        return performed(symbol, METHODS["operator", "apply"].run, function, *operands)

    def __array_ufunc__(self, function: Any, how: str, *operands: Any, **options: Any) -> Any:
        if how != "__call__" or options:
            current().refuse("writes values of the rows into a fixed array", "Assign the result.")
        return self.operated(function.__name__, function, *operands)

    if TYPE_CHECKING:  # the loops below add all operators

        def __mul__(self, other: Any) -> Any: ...

        def __abs__(self) -> Any: ...

    def __bool__(self) -> bool:
        return current().branch(self.truth())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.parts())

    def __getitem__(self, key: Any) -> Any:
        return self.special("[]", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.special("[]=", key, value)

    def __delitem__(self, key: Any) -> None:
        self.special("del", key)

    def escaped(self, *_: Any, **__: Any) -> NoReturn:
        current().refuse(
            "hands values of the rows to something that needs them at once, such as a key of a "
            "new dictionary, a set, or a real table or array",
            "Build the result with `pd.DataFrame({...})` or `np.column_stack`.",
        )

    def __hash__(self) -> int:
        self.escaped()

    def __array__(self, *_: Any, **__: Any) -> Any:
        self.escaped()

    def __len__(self) -> int:
        return len(self.parts())

    def __index__(self) -> int:
        self.escaped()

    def __float__(self) -> float:
        self.escaped()

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.escaped()

    def shown(self) -> str:
        return GAP

    def __repr__(self) -> str:
        return self.escaped() if is_tracing() else self.shown()

    def __format__(self, spec: str) -> str:
        return repr(self)


def _operator(symbol: str, function: Any, *, is_reflected: bool = False) -> Any:
    def apply(self: StandIn, *other: Any) -> Any:
        operands = (*other, self) if is_reflected else (self, *other)
        return self.operated(symbol, function, *operands)

    return apply


def _in_place(symbol: str, function: Any) -> Any:
    def apply(self: StandIn, other: Any) -> Any:
        result = self.operated(symbol, function, self, other)
        if (self.owner, "+=") in METHODS:
            return self.special(
                "+=", performed(symbol, METHODS["operator", "like"].run, self, result)
            )
        if self.is_mutable():
            self.outdate()
        return result

    return apply


for _name, _meaning in (OPERATORS | COMPARING | _UNARY).items():
    setattr(StandIn, f"__{_name}__", _operator(*_meaning))
for _name, _meaning in OPERATORS.items():
    setattr(StandIn, f"__r{_name}__", _operator(*_meaning, is_reflected=True))
    setattr(StandIn, f"__i{_name}__", _in_place(*_meaning))


class Unusable(StandIn):
    """What a file cannot know, such as the time or a batch's mean. It may only be logged."""

    owner = "summary"

    def __init__(self, refusal: RefusedError, text: str = GAP) -> None:
        self.refusal, self._text = refusal, text

    def escaped(self, *_: Any, **__: Any) -> NoReturn:
        current().fail(self.refusal)

    def plain(self) -> "Unusable":
        return Unusable(self.refusal)

    def attribute(self, name: str) -> Any:
        return self.plain()

    def special(self, name: str, *arguments: Any) -> Any:
        return self.plain()

    def operated(self, symbol: str, function: Any, *operands: Any) -> Any:
        return self.plain()

    def truth(self) -> Mask:
        self.escaped()

    def is_none(self) -> Mask:
        self.escaped()

    def parts(self) -> list[Any]:
        self.escaped()

    def shown(self) -> str:
        return self._text

    def __call__(self, *_: Any, **__: Any) -> "Unusable":
        return self


class Bound:
    """A method of a stand-in."""

    def __init__(self, name: str, run: Callable[..., Any], target: Any) -> None:
        self._call = functools.partial(performed, name, run, target)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._call(*arguments, **options)


def stand_ins_in(thing: Any, depth: int = 4) -> Iterator[StandIn]:
    if isinstance(thing, StandIn):
        yield thing
    elif isinstance(thing, slice):
        yield from stand_ins_in((thing.start, thing.stop, thing.step))
    elif depth and isinstance(thing, list | tuple | dict | type({}.values())):
        items = thing.values() if isinstance(thing, Mapping) else thing
        if len(items) <= _LONGEST and not {*map(type, items)} <= {str, int, float}:
            for item in items:
                yield from stand_ins_in(item, depth - 1)


def holds_stand_in(*things: Any) -> bool:
    return any(True for _ in stand_ins_in(things, depth=5))


def require_up_to_date(thing: Any) -> None:
    if isinstance(thing, StandIn) and thing.outdated:
        current().fail(thing.outdated)


def has_traced_message(things: tuple[Any, ...]) -> bool:
    errors = (own for own in things if isinstance(own, BaseException))
    return any(holds_stand_in(own.args) or "is_deliberate" in vars(own) for own in errors)


def refuse_unknown(name: str) -> NoReturn:
    trace, (depends_on_batch, fix) = current(), advice_for(name)
    frames = (own for own in users_frames() if own.f_globals is not vars(lazy))
    if (frame := next(frames, None)) and not is_users_module(frame.f_globals.get("__name__")):
        own = frame.f_code.co_qualname.partition(".<locals>")[0].rpartition(".")[2]
        trace.refuse(
            f"changes a part of a library's model, whose `{own}` cannot be traced",
            f"Override `{own}` too, or call the plain model from a function.",
        )
    if depends_on_batch:
        trace.refuse_batch(f"uses `{name}`", fix)
    trace.refuse(f"uses `{name}`, which cannot be traced", fix)


def performed(name: str, run: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Run an operation. Only errors that the real one raises too reach the user's code."""
    trace = current()
    for given in (*arguments, *options.values()):
        require_up_to_date(given)
        if type(given) is Unusable:
            return (
                given.escaped()
                if (name.endswith("=") and name[0] in "[+") or options.get("inplace")
                else given
            )
    outer, trace.operation = trace.operation, name
    try:
        return run(*arguments, **options)
    except RefusedError as refusal:
        trace.fail(refusal)
    except Exception as error:
        if raising_place(error) or isinstance(error, KeyError) or "is_deliberate" in vars(error):
            raise
        for given in stand_ins_in((arguments, options)):
            if hasattr(given, "refusal"):
                given.escaped()
        if unknown := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
            trace.refuse_use(f"with the argument `{unknown[1]}`", "Leave it out.")
        try:
            inspect.signature(run).bind(*arguments, **options)
        except TypeError as mismatch:
            trace.refuse_use(f"with arguments that are not known ({mismatch})")
        trace.refuse(f"uses `{name}` in a way that cannot be traced ({describe(error, 150)})")
    finally:
        trace.operation = outer
