"""Pickles a model with the code of a script or a notebook, for a worker of the same Python."""

import io
import marshal
import types
from typing import Any

import cloudpickle


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.CodeType):  # cloudpickle drops the file, which reports name
            return marshal.loads, (marshal.dumps(thing),)
        return super().reducer_override(thing)


def pickled_with_code(thing: Any) -> bytes:
    _Pickler(stream := io.BytesIO()).dump(thing)
    return stream.getvalue()
