"""Works out which part of the result of users' code each output of a file stands for."""

from collections.abc import Mapping, Sequence

import onnx

from onnx_parity.core.errors import UsageError, unknown_name
from onnx_parity.frameworks.base import NOTHING, Binding, Role
from onnx_parity.graph.metadata import is_exported


def bind_parts(
    method: str, parts: Sequence[str], exported: onnx.ModelProto, stated: Mapping[str, str]
) -> Binding:
    """`parts` are the names in the result. `stated` gives the part of some outputs."""
    names = [output.name for output in exported.graph.output]
    given = _stated_parts(method, parts, names, stated)
    if is_exported(exported):
        pairs = zip(names, parts, strict=False)
        found = {name: part for name, part in pairs if part == name or name.startswith(f"{part}_")}
        for name in (name for name, part in given.items() if found.get(name) != part):
            raise UsageError(
                f"In the exported file the output {name} does not stand for {stated[name]}. "
                "`outputs` cannot change what is exported: correct it, or leave it out."
            )
    else:
        found = _by_name_or_position(parts, names, given)
    named = {*given, *(name for name, part in found.items() if name.startswith(part))}
    roles = {
        name: Role(method, part=part, parts=tuple(parts), by_position=name not in named)
        for name in names
        if (part := found.get(name)) is not None
    }
    unmatched = [name for name in names if name not in roles]
    lacking = [part for part in parts if part not in found.values()]
    surplus = [name for name in unmatched if name not in given]
    return Binding(roles, [name for name in unmatched if name in given], lacking, surplus=surplus)


def _stated_parts(
    method: str, parts: Sequence[str], names: Sequence[str], stated: Mapping[str, str]
) -> dict[str, str | None]:
    given: dict[str, str | None] = {}
    for name, text in stated.items():
        if name not in names:
            raise UsageError(
                f"{unknown_name('output', name, names)} The file has: {', '.join(names)}."
            )
        if text in parts or (text == method and len(parts) == 1):
            given[name] = text if text in parts else parts[0]
        elif text.strip().lower() == NOTHING:
            given[name] = None
        else:
            said = f"The output {name} cannot stand for {text}. The code returns no such column."
            raise UsageError(f"{said} Choose from: {', '.join(parts)}, {NOTHING}.", shareable=said)
    if len(given) == len(names) and not any(given.values()):
        raise UsageError(f"Every output is given as {NOTHING}. Leave at least one to compare.")
    return given


def _by_name_or_position(
    parts: Sequence[str], names: Sequence[str], given: Mapping[str, str | None]
) -> dict[str, str]:
    found = {name: part for name, part in given.items() if part is not None}
    for name in (name for name in names if name not in given):
        if own := [part for part in (name, name.removesuffix("_out")) if part in parts]:
            found[name] = own[0]
    open_names = [name for name in names if name not in found and name not in given]
    open_parts = [part for part in parts if part not in found.values()]
    return found | dict(zip(open_names, open_parts, strict=False))
