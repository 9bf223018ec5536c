"""The keys that describe a target or a reserializer. docs/configuration.md describes them."""

import contextlib
import re
from pathlib import Path, PurePosixPath
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from onnx_parity.core.results.expectations import Strict

CPU_POOL = "cpu"
# For each engine that is a command, the placeholders of which it needs at least one per group.
_COMMAND_ENGINES: dict[str, list[tuple[str, ...]]] = {
    "command": [("folder", "data")],
    "probe": [("model",), ("name",), ("output",)],
}


class Command(Strict):
    command: list[str] = Field(default_factory=list)
    cwd: str = "."
    env: dict[str, str] = Field(default_factory=dict)
    timeout: float = Field(default=120.0, gt=0)

    @field_validator("command", mode="before")
    @classmethod
    def _is_a_list(cls, command: object) -> object:
        if isinstance(command, str):
            raise ValueError('write a list of words, as in ["tool", "{input}"]; no shell runs it')
        return command

    def beside(self, folder: Path) -> Self:
        """Return a copy with `cwd` made absolute, relative to the suite file's `folder`."""
        if not self.command:
            return self
        return self.model_copy(update={"cwd": str(folder.absolute() / Path(self.cwd).expanduser())})

    def _require(self, *placeholders: str) -> None:
        text = " ".join([*self.command, *self.env.values()])
        if not any(f"{{{name}}}" in text for name in placeholders):
            choices = " or ".join(f"{{{name}}}" for name in placeholders)
            raise ValueError(f"put {choices} in `command` or `env`")


class Releases(Strict):
    """Package versions to use in place of the installed ones."""

    requirements: list[str] = Field(default_factory=list)
    prereleases: bool = False

    @field_validator("requirements")
    @classmethod
    def _are_requirements(cls, texts: list[str]) -> list[str]:
        from packaging.requirements import InvalidRequirement, Requirement

        for text in texts:
            with contextlib.suppress(InvalidRequirement):
                if Requirement(text).url is None:
                    continue
            raise ValueError(f"write {text!r} like 'onnxruntime==1.25.1', or as a name alone")
        return [str(Requirement(text)) for text in texts]


class TargetSpec(Command, Releases):
    engine: str
    description: str = ""
    optimization: Literal["none", "basic", "extended", "all"] = "all"
    disabled_optimizers: list[str] = Field(default_factory=list)
    threads: int = Field(default=1, ge=0)  # 0 leaves it to the engine
    custom_op_libraries: list[str] = Field(default_factory=list)
    provider: str | None = None  # an execution provider; with one, nodes must be shown to run on it
    provider_options: dict[str, str] = Field(default_factory=dict)
    plugin: str | None = None  # the package whose `get_library_path()` gives the provider
    pool: str | None = Field(default=None, pattern=r"^[a-z0-9][a-z0-9_-]*$")
    scaled_tolerance: float = Field(default=0.0, ge=0)  # for arithmetic coarser than its type
    backend: str | None = Field(default=None, pattern=r"^[A-Za-z_][\w.]*(:[A-Za-z_]\w*)?$")
    device_pattern: str | None = None
    supports: list[str] = Field(default=["*"], min_length=1)
    lacks: list[str] = Field(default_factory=list)
    lacks_types: list[str] = Field(default_factory=list)
    unsupported_exit_code: int | None = Field(default=None, ge=1, le=125)
    unsupported_pattern: str | None = Field(default=None, min_length=1)

    @field_validator("device_pattern", "unsupported_pattern")
    @classmethod
    def _is_a_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"this is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _fits_its_engine(self) -> Self:
        if bool(self.command) != (self.engine in _COMMAND_ENGINES):
            raise ValueError('`command` goes with engine = "command" or "probe", which need one')
        if bool(self.backend) != (self.engine == "backend"):
            raise ValueError('`backend` goes with engine = "backend", which needs one')
        for key in ("env", "device_pattern", "unsupported_exit_code", "unsupported_pattern"):
            if getattr(self, key) and not self.command:
                raise ValueError(f"`{key}` needs a `command`")
        if self.command and self.requirements:
            raise ValueError("`requirements` are for engines in Python, and not for a `command`")
        if self.device_pattern is not None and re.compile(self.device_pattern).groups != 1:
            raise ValueError(r"`device_pattern` needs one group, as in 'dispatches=(\d+)'")
        for group in _COMMAND_ENGINES.get(self.engine, ()):
            self._require(*group)
        return self

    @property
    def on_device(self) -> bool:
        """Whether its checks count only with proof that a device did some of the work."""
        return self.provider is not None or self.device_pattern is not None

    @property
    def device_id(self) -> int:
        given = self.provider_options.get("device_id", "")
        return int(given) if given.isdecimal() else 0

    @property
    def is_outside(self) -> bool:
        """Whether the engine is a user's own program or Python backend."""
        return bool(self.command or self.backend)

    @property
    def work_pool(self) -> str:
        return self.pool or ("gpu" if self.on_device else CPU_POOL)


class ReserializerSpec(Command):
    function: str | None = Field(default=None, pattern=r"^[A-Za-z_][\w.]*:[A-Za-z_]\w*$")
    kind: Literal["lossless", "rewrite"] = "lossless"
    per: Literal["file", "folder"] = "file"
    description: str = ""
    files: dict[str, str] = Field(default_factory=dict)  # the case behind each fixed file name
    input_folder: str | None = None
    output_folder: str | None = None
    output_name: str = "{name}"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.command) == bool(self.function):
            raise ValueError("give either `command` or `function`")
        for_folders = self.files or self.input_folder or self.output_folder
        if (for_folders or self.output_name != "{name}") and self.per == "file":
            raise ValueError('`files`, `output_name` and the fixed folders need per = "folder"')
        if self.function and self.per == "folder":
            raise ValueError('per = "folder" needs a `command`')
        for placeholder, fixed in (("input", self.input_folder), ("output", self.output_folder)):
            if self.command and fixed is None:
                self._require(placeholder)
        for name in (*self.files, self.output_name):
            if not name or PurePosixPath(name).name != name or name == "..":
                raise ValueError(f"{name!r} must be a file's name, without a folder")
        if "{name}" not in self.output_name and "{stem}" not in self.output_name:
            raise ValueError("put {name} or {stem} in `output_name`")
        if len(set(self.files.values())) < len(self.files):
            raise ValueError("`files` names one case twice")
        return self

    def takes(self, case: str) -> bool:
        return not self.files or case in self.files.values()
