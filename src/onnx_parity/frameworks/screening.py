"""Shows each saved booster to its `Library` before the library loads it.

A library drops what it does not know, or crashes on it, so afterwards is too late.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from onnx_parity.core.releases import installed
from onnx_parity.frameworks.boosting.libraries import LIBRARIES
from onnx_parity.frameworks.boosting.library import Library, damaged
from onnx_parity.frameworks.other_releases import ReleaseCheck
from onnx_parity.frameworks.sklearn.loading import words_in


@contextlib.contextmanager
def screened(path: Path, check: ReleaseCheck) -> Iterator[None]:
    """Screen a library's own file now, or the boosters of a pickle while the block loads it.

    In a folder, that goes for each file.
    """
    running = installed(LIBRARIES)
    present = [LIBRARIES[name] for name in running]

    def screen(library: Library, saved: bytes) -> None:
        try:
            check.add(library.other_release(saved, running[library.name]))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise damaged(check.location, library.name, error) from error
        check.require()

    with contextlib.ExitStack() as patches:
        found: set[bytes] = set()
        for file in filter(Path.is_file, [path, *sorted(path.rglob("*"))]):
            if own := next((library for library in present if library.owns(file)), None):
                screen(own, file.read_bytes())
            else:
                found |= words_in(file, [library.pickled.marker for library in present])
        for library in (library for library in present if library.pickled.marker in found):
            patches.enter_context(_before_unpickling(library, screen))
        yield


def _before_unpickling(
    library: Library, screen: Callable[[Library, bytes], None]
) -> contextlib.AbstractContextManager[Any]:
    booster = getattr(importlib.import_module(library.name), library.pickled.class_name)
    restore = booster.__setstate__

    def screen_and_restore(self: Any, state: dict[str, Any]) -> None:
        for saved in (state[key] for key in library.pickled.keys if state.get(key)):
            screen(library, saved.encode() if isinstance(saved, str) else bytes(saved))
        restore(self, state)

    return mock.patch.object(booster, "__setstate__", screen_and_restore)
