"""Reads a TOML file into a validated model, or says what is wrong with it and where."""

import json
import tomllib
import typing
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from onnx_parity.core.errors import UsageError, unknown_name

Model = TypeVar("Model", bound=BaseModel)


def read_text(path: Path) -> str:
    """Read UTF-8, or the UTF-16 that Windows shells write."""
    try:
        raw = path.read_bytes()
        return raw.decode(json.detect_encoding(raw))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
        ) from error


def read_toml(path: Path, model: type[Model]) -> Model:
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error
    return validated(model, values, str(path))


def validated(model: type[Model], values: object, source: str) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # An unknown key comes first: it is often why another one is missing.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        lines = [f"{source}: {_explain(model, problem)}" for problem in problems[:5]]
        raise UsageError("\n".join(lines)) from error


def _explain(model: type[BaseModel], problem: Any) -> str:
    location = problem["loc"]
    if problem["type"] == "extra_forbidden":
        inside = f"In {_format_location(location[:-1])}: " if len(location) > 1 else ""
        return inside + unknown_name("key", location[-1], _keys_at(model, location[:-1]))
    return f"{_format_location(location)}: {problem['msg'].removeprefix('Value error, ')}."


def _format_location(location: tuple[str | int, ...]) -> str:
    parts = (f" #{part + 1}" if isinstance(part, int) else f".{part}" for part in location)
    return "".join(parts).lstrip(".")


def _keys_at(model: type[BaseModel], location: tuple[str | int, ...]) -> list[str]:
    for part in location:
        if isinstance(part, str) and part in model.model_fields:
            inner = typing.get_args(model.model_fields[part].annotation)
            nested = [a for a in inner if isinstance(a, type) and issubclass(a, BaseModel)]
            model = nested[0] if nested else model
    return list(model.model_fields)
