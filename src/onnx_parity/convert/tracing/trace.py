"""The state of one run of users' code on stand-ins: its path, its stops and its failure."""

import contextlib
import contextvars
import itertools
import sys
import types
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar

import numpy as np

from onnx_parity.convert.frame import Conversion
from onnx_parity.convert.tracing.masks import KNOWN, Mask, assume, key_of, negated, settled
from onnx_parity.convert.tracing.rewriting import Rewriter, has_handler, is_rewritten
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.code.lines import file_of
from onnx_parity.frameworks.code.ownership import is_users, is_users_module
from onnx_parity.graph.stops import add_stop, stopping
from onnx_parity.graph.values import BOOL, INT, Value

MOST_PATHS = 1024
SEE_TABLE = "docs/traceable.md lists what can be traced."
_BATCH = "So it answers one request otherwise than a batch, and no file can match both."
_BATCH_FIX = "Compute such values once, on the training rows, and keep them with the model."
_CURRENT: contextvars.ContextVar["Trace | None"] = contextvars.ContextVar("trace", default=None)
_BIRTHS = itertools.count()
_Thing = TypeVar("_Thing")

Over = Literal["rows", "groups", "items"]
Exits = dict[str | bool, Mask]
Question = tuple[str, int]  # a line that asks whether any row meets a condition, and its turn


class Abort(BaseException):
    """Ends a failed run. Code may swallow it, but `Trace.failure` stays."""


class DeadEnd(BaseException):
    """The path of a loop raises: with the error in `args`, or both ways of a branch do."""


def current() -> "Trace":
    trace = _CURRENT.get()
    assert trace is not None, "a stand-in has outlived its trace"
    return trace


def is_tracing() -> bool:
    return _CURRENT.get() is not None


def now() -> int:
    """Return a number that orders the making of stand-ins and scopes."""
    return next(_BIRTHS)


def users_frames(until: types.FrameType | None = None) -> Iterator[types.FrameType]:
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_rewritten(frame.f_code):
            yield frame
        frame = None if frame is until else frame.f_back


def place_of(code: types.CodeType, module: Mapping[str, Any], line: int) -> str:
    return f"{Path(file_of(code, module)).name}:{line}"


@dataclass
class Scope:
    """A loop or an `apply`. Its body runs on single values, once for each path through it."""

    over: Over
    root: types.FrameType | None  # the outermost frame whose `except` belongs to the body
    guard: Mask  # the rows that take the path so far
    place: str
    born: int = field(default_factory=now)
    local: Mask = True  # the part of the guard that the body's own branches make
    plan: list[bool] = field(default_factory=list)  # the decisions of this path
    taken: int = 0
    waiting: list[list[bool]] = field(default_factory=lambda: [[]])
    raised: Exception | None = None  # by an operation, on this path
    # Of a loop over words: the paths that leave it, which earlier runs have found.
    exits: Exits = field(default_factory=dict)
    read: set[int] = field(default_factory=set)  # the ids of lists and iterators that it reads
    inner_loops: int = 0  # that this path has begun
    undo: list[Callable[[], None]] = field(default_factory=list)
    writes: list[tuple[Any, Callable[[Mask], None]]] = field(default_factory=list)


class Trace:
    def __init__(
        self, like: Value, conversion: Conversion, call: Callable[..., Any], rewriter: Rewriter
    ) -> None:
        """`like` has a row for each sample. `call(function, *arguments)` traces a call."""
        self.like, self.conversion, self.call = like, conversion, call
        self.graph, self._rewriter = like.graph, rewriter
        self._rewritten: dict[type, list[Callable[[], None]]] = {}  # and how to undo that
        self.intervals: list[Any] = []  # that `cut` has made, which a cell holds as text
        self.has_default_index = True
        self.entry = ""  # where the first function of the user's begins
        self.filled: dict[str, Mask] = {}  # integers that pandas holds as floats in those rows
        self.has_na = False  # whether the code has put `pd.NA` among the values
        self.nullable = set[str]()  # single values whose gap is `pd.NA`
        self.memory: dict[Any, Any] = {}  # what every run can use again
        self.dead: dict[str | bool, tuple[Value, str] | None] = {}  # paths that raise, and why
        self.exits: dict[Any, Exits] = {}  # by loop, as in `Scope`
        self.raising: dict[Question, str] = {}  # those whose yes raises, and the error
        self.failure: RefusedError | None = None

    def start(self, answers: Mapping[Question, bool], *, assumes: bool = False) -> None:
        """Begin a run, with `answers` to some questions about the batch. The others get yes.

        If it `assumes`, the row at hand does not meet the conditions of those answers.
        """
        self.scopes: list[Scope] = []
        self.containers: deque[Any] = deque(maxlen=200)  # the last empty ones that the code made
        self.times_of_day: dict[str, Value] = {}  # of the dates whose day is today's, by name
        self.lists: list[Any] = []  # each `Listed` whose item may change
        self.origins: dict[int, tuple[Any, set[int]]] = {}  # of copied and merged items, by id
        self.made = set[int]()  # the ids of those, and of objects that a loop has made
        self.forms: dict[int, tuple[Any, list[tuple[Mask, Any]]]] = {}  # of merged things, by id
        self.asked: list[Question] = []  # those that got yes for lack of an answer
        self.has_new_exit = False  # the rest of such a run means nothing
        self.operation, self.in_pandas, self.paths = "", False, 0
        self.is_scalar = False  # whether the operation under way is on single values
        self._answers, self._assumes, self._counts = answers, assumes, Counter[str]()
        self._mask: Mask = True
        KNOWN.set({})

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        token, known, reused = _CURRENT.set(self), KNOWN.get({}), self.graph.reuses_nodes
        self.graph.reuses_nodes = True  # a run is repeated for each path, and must give equal names
        try:
            yield
        finally:
            for undo in itertools.chain(*self._rewritten.values()):
                undo()
            _CURRENT.reset(token)
            KNOWN.set(known)
            self.graph.reuses_nodes = reused

    def rewrite_class(self, cls: type) -> None:
        """Trace the properties and the special methods of a class whose objects hold stand-ins."""
        if cls not in self._rewritten and is_users(cls) and not hasattr(cls, "fit"):
            self._rewritten[cls] = list(self._rewriter.implicit_methods(cls))

    def constant(self, value: Any, dtype: Any) -> Value:
        return self.like.constant(np.array(value, dtype).reshape(1, -1), dtype)

    def as_value(self, mask: Mask) -> Value:
        return self.constant(mask, BOOL) if isinstance(mask, bool) else mask

    def for_each_row(self, value: Value) -> Value:
        if not self.graph.is_fixed(value.name):
            return value
        rows = self.like.op("Shape", dtype=INT, width=1, end=1)
        shape = rows.op("Concat", rows.constant([1]), axis=0)
        return value.op("Expand", shape, width=value.width)

    def place(self) -> str:
        own = (f for f in users_frames() if is_users_module(f.f_globals.get("__name__")))
        frame = next(own, None)
        return place_of(frame.f_code, frame.f_globals, frame.f_lineno) if frame else self.entry

    def refusal(self, what: str, fix: str = "", place: str | None = None) -> RefusedError:
        """`what` follows "the code"."""
        place = self.place() if place is None else place
        opening = f"At {place} the code" if place else "The code"
        return RefusedError(f"{opening} {what}.", fix or SEE_TABLE)

    def batch_refusal(self, what: str, fix: str = "", place: str | None = None) -> RefusedError:
        what = f"{what}, which depends on the other rows of the batch"
        return self.refusal(what, f"{_BATCH} {fix or _BATCH_FIX}", place)

    def fail(self, refusal: RefusedError) -> NoReturn:
        self.failure = self.failure or refusal
        raise Abort

    def refuse(self, what: str, fix: str = "") -> NoReturn:
        self.fail(self.refusal(what, fix))

    def refuse_batch(self, what: str, fix: str = "") -> NoReturn:
        self.fail(self.batch_refusal(what, fix))

    def refuse_use(self, how: str, fix: str = "") -> NoReturn:
        """Refuse the operation under way. `how` is such as "on text"."""
        self.refuse(f"uses `{self.operation}` {how}, which has no exact form in ONNX", fix)

    @property
    def scope(self) -> Scope | None:
        return self.scopes[-1] if self.scopes else None

    @property
    def guard(self) -> Mask:
        """The rows on which the operation under way really runs."""
        return guard_of(self.scopes[-1].guard if self.scopes else True, self._mask)

    @contextlib.contextmanager
    def within(self, mask: Mask, *, is_scalar: bool, in_pandas: bool = False) -> Iterator[None]:
        outer = self._mask, self.is_scalar, self.in_pandas
        self._mask, self.is_scalar, self.in_pandas = mask, is_scalar, in_pandas
        try:
            yield
        finally:
            self._mask, self.is_scalar, self.in_pandas = outer

    def guarded(self, where: Mask) -> Value | None:
        """Return the rows that reach this point and meet a condition, or None if there are none.

        The path's own condition stays in it, though it is known here.
        """
        where, guard = settled(where), self.guard
        if where is False or guard is False:
            return None
        if isinstance(guard, Value):
            return guard if isinstance(where, bool) else guard.op("And", where)
        return self.for_each_row(self.as_value(where))

    def limited(self, value: Value, where: Mask, reason: str) -> Value:
        """Return a value that stops the run on the rows for which it is not known."""
        if (rows := self.guarded(where)) is None:
            return value
        return stopping(self.for_each_row(value), rows, self._placed(reason))

    def limit(self, where: Mask, reason: str) -> None:
        """Stop the run on rows that the code may answer, and the file cannot."""
        if (rows := self.guarded(where)) is not None:
            add_stop(rows, self._placed(reason))

    def _placed(self, reason: str) -> str:
        return _one_line(f"{reason} at {place}" if (place := self.place()) else reason)

    def stop(self, where: Mask, error: BaseException, place: str | None = None) -> None:
        """Stop the run on the rows for which the code raises."""
        if (rows := self.guarded(where)) is not None:
            add_stop(rows, stop_reason(error, self.place() if place is None else place))

    def raise_on(self, where: Mask, error: Exception) -> None:
        """An operation raises on some rows. The code itself gets the error if it may catch it."""
        scope = self.scope
        if settled(where) is False:
            return
        if scope is not None and self.is_scalar and (settled(where) is True or self.may_catch()):
            if self.branch(where):
                scope.raised = error
                raise deliberate(error)
        elif self.may_catch():
            self.limit(where, str(error))  # a handler would answer for the whole batch
        else:
            self.stop(where, error)

    def may_catch(self) -> bool:
        """Tell whether a `try` lies between here and the loop over rows."""
        root = next((own.root for own in self.scopes[::-1] if own.over != "items"), None)
        return any(has_handler(frame.f_code) for frame in users_frames(root))

    def reading(self, thing: Any) -> Any:
        """A turn must not read a list that other turns append to, or use up an iterator."""
        if self.scopes and (type(thing) is list or isinstance(thing, Iterator)):
            for scope in self.scopes:
                scope.read.add(id(thing))
        return thing

    def leave(self, scope: Scope) -> None:
        """Note that a path has left a loop over words, by `break`, `return` or an error."""
        is_open = any(own is scope for own in self.scopes)
        if is_open and scope.over == "items" and not (self.failure or self.has_new_exit):
            scope.exits[key_of(scope.local)], self.has_new_exit = scope.local, True

    def closing(self, run: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Call a function. An error in a comprehension does not close its loop, so this does."""
        depth = len(self.scopes)
        try:
            return run(*arguments, **options)
        except Exception:
            for scope in self.scopes[depth:]:
                self.leave(scope)
            raise

    def branch(self, condition: Mask) -> bool:
        """Decide a condition on a single value. The other way is followed on a later path."""
        if isinstance(condition := settled(condition), bool):
            return condition
        if (scope := self.scope) is None:
            self.refuse_batch("tests a value of one row")
        ways = {True: condition, False: negated(condition)}
        guards = {truth: guard_of(scope.guard, way) for truth, way in ways.items()}
        living = [truth for truth, guard in guards.items() if key_of(guard) not in self.dead]
        if scope.exits:
            living = [
                t for t in living if key_of(guard_of(scope.local, ways[t])) not in scope.exits
            ]
        if not living:
            raise DeadEnd
        if scope.taken == len(scope.plan):
            scope.waiting += [[*scope.plan, False]] if len(living) == 2 else []
            scope.plan.append(living[0])
            if len(scope.plan) > MOST_PATHS:
                self.refuse_paths()
        truth, scope.taken = scope.plan[scope.taken], scope.taken + 1
        scope.guard, scope.local = guards[truth], guard_of(scope.local, ways[truth])
        assume(condition, truth)
        return truth

    def branch_among(self, options: Iterable[tuple[Mask, _Thing]], otherwise: _Thing) -> _Thing:
        """Return the thing of the first condition that holds. Each gets a path of its own."""
        return next((thing for condition, thing in options if self.branch(condition)), otherwise)

    def refuse_paths(self, place: str | None = None) -> NoReturn:
        what = f"has more than {MOST_PATHS} paths through its branches on single values"
        fix = "Split it into several functions, each with its own `apply`, or use `np.select`. "
        fix += "A `while` loop needs a fixed limit."
        self.fail(self.refusal(what, fix, place))

    def any_row(self, mask: Mask) -> bool:
        """Answer whether any row of the batch meets a condition. `runs.py` tries both answers."""
        place = self.place()
        self._counts[place] += 1
        question = (place, self._counts[place])
        if question in self.raising:
            if (rows := self.guarded(mask)) is not None:
                add_stop(rows, self.raising[question])
            return False
        if question in self._answers:
            if self._assumes and settled(mask) is True:  # it is the opposite of an earlier one
                return True
            if self._assumes:
                assume(mask, truth=False)
            return self._answers[question]
        if isinstance(mask := settled(mask), bool):
            return mask
        if self.scopes:
            self.refuse_batch("tests a whole column while it goes through the rows")
        self.asked.append(question)
        return True


def guard_of(first: Mask, second: Mask) -> Mask:
    """As `both`, without what the path knows: a guard is used outside the path."""
    if isinstance(first, Value) and isinstance(second, Value):
        return first.op("And", second)
    return second if first is True else first if second is True else False


def _one_line(text: str) -> str:
    return " ".join(text.split()).encode(errors="replace").decode()


def stop_reason(error: BaseException, place: str) -> str:
    token = _CURRENT.set(None)  # stand-ins in the message then show as gaps
    try:
        said = _one_line(str(error))[:300]
    finally:
        _CURRENT.reset(token)
    return f"{type(error).__name__} at {place}" + (said and f": {said}")


def deliberate(error: Exception) -> Exception:
    """Mark an error as one that the real operation raises too."""
    vars(error)["is_deliberate"] = True
    return error


def raising_place(error: BaseException) -> str:
    """Return the last line of users' code that an error went through, if any."""
    place, step = "", error.__traceback__
    while step is not None:
        if is_rewritten(step.tb_frame.f_code):
            place = place_of(step.tb_frame.f_code, step.tb_frame.f_globals, step.tb_lineno)
        step = step.tb_next
    return place
