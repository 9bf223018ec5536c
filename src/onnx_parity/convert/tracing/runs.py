"""Repeats a trace until its `raise` lines are known, and tests that the batch makes no difference.

Code may ask whether any row meets a condition. If it then raises, the file stops on such rows.
Otherwise a row that does not meet the condition must get the same nodes whatever the answer is.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from onnx_parity.convert.tracing.masks import key_of
from onnx_parity.convert.tracing.trace import (
    MOST_PATHS,
    Abort,
    DeadEnd,
    Question,
    current,
    raising_place,
    stop_reason,
)
from onnx_parity.graph.stops import add_stop

_Result = TypeVar("_Result")


def _attempt(
    run: Callable[[], _Result], answers: Mapping[Question, bool], *, assumes: bool = False
) -> _Result | Exception:
    """Run until no loop raises. Return the result, or the error that the whole batch gets."""
    trace = current()
    before = len(trace.graph.stops)
    for _ in range(MOST_PATHS):
        del trace.graph.stops[before:]
        trace.start(answers, assumes=assumes)
        error: BaseException | None
        try:
            result = run()
        except Abort:
            error = None
        except DeadEnd as end:
            error = end.args[0] if end.args else None
        except Exception as raised:  # users' code can raise anything
            if not (raising_place(raised) or "is_deliberate" in vars(raised) or trace.has_new_exit):
                raise
            error = raised
        else:
            for guard, reason in filter(None, trace.dead.values()):
                add_stop(guard, reason)
            return result
        if trace.has_new_exit:
            trace.failure = None
            continue
        if trace.failure:
            raise trace.failure
        guard_now = trace.scopes[-1].guard if trace.scopes else True
        if isinstance(guard_now, bool):
            return error if isinstance(error, Exception) else ValueError("every row raises")
        reason = stop_reason(error, raising_place(error)) if error else ""
        trace.dead[key_of(guard_now)] = (guard_now, reason) if error else None
    return trace.refuse_paths("")


def _subsets(questions: Sequence[Question]) -> Iterator[Sequence[Question]]:
    """Yield all, and enough halves to part any two of them in both ways."""
    yield questions
    for bit in range((len(questions) - 1).bit_length()):
        for side in (0, 1):
            yield [own for number, own in enumerate(questions) if (number >> bit) & 1 == side]


def completed(run: Callable[[], _Result], identity: Callable[[_Result], Any]) -> _Result:
    """Return the result of `run`. Two results are the same if their `identity` is."""
    trace, before = current(), len(current().graph.stops)
    while isinstance(result := _attempt(run, {}), Exception):
        del trace.graph.stops[before:]
        place = raising_place(result)
        if not trace.asked:
            said = stop_reason(result, place).partition(": ")[2]
            what = f"raises {type(result).__name__} on stand-ins for the rows ({said})"
            trace.fail(trace.refusal(what, place=place))
        *earlier, last = trace.asked
        if earlier and not isinstance(_attempt(run, dict.fromkeys(earlier, False)), Exception):
            trace.fail(trace.batch_refusal("raises for a combination of rows", place=place))
        del trace.graph.stops[before:]
        trace.raising[last] = stop_reason(result, place)
    questions, stops, dead = trace.asked, list(trace.graph.stops), dict(trace.dead)

    def differ(some: Sequence[Question]) -> bool:
        found = [_attempt(run, dict.fromkeys(some, own), assumes=True) for own in (True, False)]
        yes, no = found
        return (
            isinstance(yes, Exception) or isinstance(no, Exception) or identity(yes) != identity(no)
        )

    for some in _subsets(questions) if questions else ():
        if differ(some):
            place, _ = next((own for own in some if differ([own])), some[0])
            what = "takes another branch if any row meets a condition"
            fix = "Treat only the rows that meet it, with `np.where` or `.loc[mask]`."
            trace.fail(trace.batch_refusal(what, fix, place))
    trace.graph.stops[:], trace.dead = stops, dead
    return result
