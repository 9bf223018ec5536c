"""Judges a run in a thread, each part as soon as its shards have ended."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from onnx_parity.runs.judging.judge import judge_run
from onnx_parity.runs.planning.plan import load_plan


class EarlyJudge:
    """Leaving the block before every shard has ended stops the thread, and stores no report."""

    def __init__(self, run_id: str) -> None:
        self._ends = {shard: Future[str | None]() for shard in load_plan(run_id).shards}
        self._thread = ThreadPoolExecutor(1)
        self._judging = self._thread.submit(judge_run, run_id, self)

    def __enter__(self) -> "EarlyJudge":
        return self

    def __exit__(self, *_: object) -> None:
        for end in self._ends.values():
            end.cancel()
        self._thread.shutdown()

    def note_ended(self, shards: Mapping[str, str | None]) -> None:
        """Take each ended shard with the reason that it did not finish, or None if it did."""
        for shard, why in shards.items():
            if not self._ends[shard].done():
                self._ends[shard].set_result(why)

    def get(self, shard: str, /) -> str | None:
        return self._ends[shard].result()

    @property
    def has_stored_report(self) -> bool:
        """Ask after the block. False means that the run must still be judged."""
        return self._judging.exception() is None
