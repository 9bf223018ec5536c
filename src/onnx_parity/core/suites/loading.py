"""Resolves a suite's name or file, plus command-line options, into a `Suite`."""

import functools
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from onnx_parity import configs
from onnx_parity.core.errors import UsageError, unknown_name
from onnx_parity.core.plugins import file_in, is_reference, names_a_model
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import PRIMARY
from onnx_parity.core.results.expectations import Expectation
from onnx_parity.core.suites.files import read_toml, validated
from onnx_parity.core.suites.names import (
    ENGINE_OF,
    ENGINES,
    EXTRAS,
    PROBES,
    RESERIALIZERS,
    REWRITES,
)
from onnx_parity.core.suites.schema import (
    ExpectationFile,
    OwnCases,
    OwnModel,
    Suite,
    SuiteFile,
    only,
)
from onnx_parity.core.suites.tools import CPU_POOL, TargetSpec

CONFIGS = Path(configs.__file__).parent
_APPENDED = ("tolerance", "expectation", "catalogues", "exclude", "model", "test_folder", "cut")


def builtin_suites() -> list[str]:
    return sorted(path.stem for path in CONFIGS.glob("*.toml") if path.stem != "targets")


def builtin_targets() -> dict[str, TargetSpec]:
    return read_toml(CONFIGS / "targets.toml", SuiteFile).target


@functools.cache
def builtin_expectations() -> tuple[Expectation, ...]:
    paths = sorted((CONFIGS / "expectations").glob("*.toml"))
    return tuple(entry for path in paths for entry in read_toml(path, ExpectationFile).expectation)


def load_suite(
    name: str,
    *,
    targets: Sequence[str] = (),
    reserializers: Sequence[str] = (),
    strict: bool = False,
) -> Suite:
    """Resolve a suite. `targets` and `reserializers`, when given, replace the file's."""
    return resolve_suite(*read_suite(name), targets, reserializers, strict)


def read_suite(name: str) -> tuple[Path, SuiteFile]:
    path = _locate(name, Path())
    return path, _read_with_parents(path, ())


def resolve_suite(
    path: Path, file: SuiteFile, targets: Sequence[str], reserializers: Sequence[str], strict: bool
) -> Suite:
    named = [*(file.targets or []), *targets]
    known_targets = builtin_targets() | release_targets(named) | file.target
    if file.against_installed and not file.requirements:
        raise UsageError(f"{path}: `against_installed` needs `requirements` to compare with.")
    if file.max_slowdown is not None and not file.against_installed:
        raise UsageError(f"{path}: `max_slowdown` is for an upgrade. Set `against_installed`.")
    default_targets = [
        name
        for name, spec in known_targets.items()
        if (spec.work_pool == CPU_POOL and spec.engine not in EXTRAS) or name in file.target
    ]
    chosen_targets = default_targets if file.targets is None else file.targets
    usual = (
        [*RESERIALIZERS, *file.reserializer] if file.reserializers is None else file.reserializers
    )
    chosen_reserializers = list(reserializers) or usual
    narrowing = [only("--reserializer", reserializers, usual)] if reserializers else []
    narrowing += ["--strict made every warning a failure."] if strict and not file.strict else []
    if known_targets[PRIMARY].requirements:
        raise UsageError(f"To change the release of {PRIMARY}, set the suite's own `requirements`.")
    for target in (*chosen_targets, *known_targets):
        _check_target(target, known_targets)
    for glob in (*file.required, *(file.schedule.required if file.schedule else ())):
        if not any(globs.matches(glob, target) for target in chosen_targets):
            problem = unknown_name("target of this suite", glob, chosen_targets)
            raise UsageError(f"In required: {problem} Add it to `targets`, or change `required`.")
    for reserializer in chosen_reserializers:
        if reserializer not in file.reserializer:
            _check_reserializer(reserializer, [*RESERIALIZERS, *REWRITES, *file.reserializer])
    for rule in file.tolerance:
        if not any(globs.matches(rule.target, target) for target in known_targets):
            raise UsageError("In tolerance: " + unknown_name("target", rule.target, known_targets))
    folder = Path.cwd() if path.parent == CONFIGS else path.parent.absolute()
    accepted = folder / f"{path.stem}.expectations.toml"
    expectations = [
        *file.expectation,
        *(
            read_toml(accepted, ExpectationFile).expectation
            if path.suffix and accepted.exists()
            else []
        ),
        *(builtin_expectations() if file.builtin_expectations else []),
    ]
    return Suite(
        name=file.name or path.stem,
        folder=str(folder),
        source=path.stem if path.parent == CONFIGS else str(path),
        accepted=str(accepted),
        cases=_chosen_cases(file),
        exclude=file.exclude,
        catalogues=file.catalogues,
        models=file.model,
        known_targets=known_targets,
        chosen_targets=chosen_targets,
        required=file.required,
        reserializers=list(dict.fromkeys(chosen_reserializers)),
        probes=_chosen_probes(file.probes),
        seed=file.seed,
        strict=strict or file.strict,
        timeout=file.timeout,
        tolerance=file.tolerance,
        expectations=expectations,
        schedule=file.schedule,
        fleet=file.fleet,
        known_reserializers=file.reserializer,
        test_folders=file.test_folder,
        cuts=file.cut,
        requirements=file.requirements,
        prereleases=file.prereleases,
        against_installed=file.against_installed,
        replay=file.replay,
        explain_seconds=file.explain_seconds,
        max_flips=file.max_flips,
        max_slowdown=file.max_slowdown,
        narrowed=bool(narrowing),
        narrowing=narrowing,
    ).with_targets(targets)


def release_targets(names: Sequence[str]) -> dict[str, TargetSpec]:
    """Return a CPU target for each name that pins an engine, such as `onnxruntime==1.26.0`."""
    found = (re.fullmatch(r"([a-z]+)==\d[\w.+]*", name) for name in names)
    return {
        m[0]: validated(TargetSpec, {"engine": ENGINE_OF[m[1]], "requirements": [m[0]]}, m[0])
        for m in found
        if m and m[1] in ENGINE_OF
    }


def _chosen_cases(file: SuiteFile) -> list[str]:
    """Return globs for the suite's own models, plus `cases` if it is set or there are none."""
    entries: list[OwnModel | OwnCases] = [*file.model, *file.test_folder, *file.cut]
    own = [entry.case for entry in entries]
    for entry in entries:
        if own.count(entry.case) > 1:
            raise UsageError(f"Two models are named {entry.name!r}. Rename one.")
    for model in file.model:
        _chosen_probes(model.skip_probes)
    cases = file.cases if "cases" in file.model_fields_set or not own else []
    own_globs = [globs.escape(e.case) + ("/*" if isinstance(e, OwnCases) else "") for e in entries]
    return [*cases, *own_globs]


def _locate(name: str, folder: Path) -> Path:
    if name in builtin_suites():
        return CONFIGS / f"{name}.toml"
    path = folder / Path(name).expanduser()
    if path.exists():
        return path
    nearby = [str(file.relative_to(folder)) for file in folder.glob("*.toml")]
    if path.suffix == ".toml" and not nearby:
        raise UsageError(f"The suite file {path} does not exist.")
    candidates = nearby if path.suffix == ".toml" else [*builtin_suites(), *nearby]
    raise UsageError(unknown_name("suite", name, candidates))


def _read_with_parents(path: Path, children: tuple[Path, ...]) -> SuiteFile:
    if path.resolve() in children:
        raise UsageError(f"{path} extends itself. Remove `extends` from one of the files.")
    file = read_toml(path, SuiteFile)
    keys = {key: getattr(file, key) for key in file.model_fields_set}
    keys["expectation"] = list(file.expectation)
    for key in ("target", "reserializer"):
        keys[key] = {name: spec.beside(path.parent) for name, spec in getattr(file, key).items()}
    if children:  # its paths are relative to itself, and not to the file that extends it
        for key in ("model", "test_folder", "cut"):
            keys[key] = [_rebased(entry, path.parent.absolute()) for entry in getattr(file, key)]
    for other in file.expectation_files:
        keys["expectation"] += read_toml(path.parent / other, ExpectationFile).expectation
    if file.extends is None:
        return file.model_copy(update=keys)
    parent = _read_with_parents(_locate(file.extends, path.parent), (*children, path.resolve()))
    for key in _APPENDED:
        keys[key] = getattr(parent, key) + keys.get(key, [])
    if parent.schedule and "targets" in keys and "schedule" not in keys:
        # Keep only the parent's required globs that match one of this file's targets.
        kept = [
            g for g in parent.schedule.required if any(globs.matches(g, t) for t in keys["targets"])
        ]
        keys["schedule"] = parent.schedule.model_copy(update={"required": kept})
    for key in ("target", "reserializer"):
        listed = getattr(parent, f"{key}s")
        if listed is not None and f"{key}s" not in keys:  # also use the tools this file defines
            keys[f"{key}s"] = list(dict.fromkeys([*listed, *keys[key]]))
        keys[key] = getattr(parent, key) | keys[key]
    return parent.model_copy(update={**keys, "name": file.name})


def _rebased(entry: OwnModel | OwnCases, folder: Path) -> OwnModel | OwnCases:
    def located(text: str) -> str:
        is_module = names_a_model(text) and file_in(text) == text
        is_elsewhere = re.match(r"[\w-]+:/", text) or is_module
        return text if is_elsewhere else str(folder / Path(text).expanduser())

    keys = entry.model_dump(include={"estimator", "onnx", "data", "path"}, exclude_none=True)
    keys = {key: located(text) for key, text in keys.items()}
    if isinstance(entry, OwnModel):
        keys["plugins"] = [located(p) if p.endswith(".py") else p for p in entry.plugins]
    return entry.model_copy(update=keys)


def _check_target(name: str, known: dict[str, TargetSpec]) -> None:
    if name not in known:
        raise UsageError(unknown_name("target", name, known))
    engine = known[name].engine
    if engine not in ENGINES and not is_reference(engine):
        raise UsageError(f"In target.{name}: " + unknown_name("engine", engine, ENGINES))


def _check_reserializer(text: str, names: list[str]) -> None:
    if text in names or is_reference(text):
        return
    if not any(mark in text for mark in " {"):
        raise UsageError(unknown_name("reserializer", text, names))
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"Cannot split the reserializer {text!r} into words: {error}.") from error
    if "{input}" not in text or "{output}" not in text:
        raise UsageError(
            f"The reserializer {text!r} must name both files, as in 'tool {{input}} {{output}}'."
        )
    if shutil.which(words[0]) is None:
        raise UsageError(
            f"The reserializer's program {words[0]!r} was not found. "
            "Put it on PATH, or give its path."
        )


def _chosen_probes(patterns: list[str] | None) -> list[str]:
    if patterns is None:
        return list(PROBES)
    for pattern in patterns:
        if not any(globs.matches(pattern, probe) for probe in PROBES):
            raise UsageError(unknown_name("probe", pattern, PROBES))
    return [probe for probe in PROBES if any(globs.matches(p, probe) for p in patterns)]
