"""Decides whether a saved model may be asked under the releases that are running."""

from collections.abc import Collection
from dataclasses import dataclass, field

from onnx_parity.core.errors import UsageError


@dataclass(frozen=True)
class OtherRelease:
    """Why the running release of a library may answer otherwise than the one that saved a model."""

    library: str
    reason: str
    requirement: str | None  # that answers rightly, if one does
    is_doubt: bool = False  # nothing is known to differ, so a user may choose the running release


class OtherReleaseError(UsageError):
    """The model must not be asked here."""


@dataclass
class ReleaseCheck:
    location: str
    chosen: Collection[str]  # the libraries whose release the user has named
    found: list[OtherRelease] = field(default_factory=list)

    def add(self, other: OtherRelease | None) -> None:
        if other is not None and all(own.library != other.library for own in self.refused):
            self.found.append(other)

    @property
    def refused(self) -> list[OtherRelease]:
        return [own for own in self.found if not (own.is_doubt and own.library in self.chosen)]

    def require(self) -> None:
        if self.refused:
            raise OtherReleaseError(f"{self.location} cannot be used. {explained(self.refused)}")

    def warnings(self) -> list[str]:
        return [f"Warning: {own.reason} The release that you named is used." for own in self.found]


def explained(others: Collection[OtherRelease]) -> str:
    """Give the reasons, and the flags that run the right releases."""
    reasons = " ".join(dict.fromkeys(other.reason for other in others))
    flags = " ".join(dict.fromkeys(f"--with {o.requirement}" for o in others if o.requirement))
    fix = f"Pass {flags} (in a suite, the model's `requirements`)."
    return f"{reasons} {fix}" if flags else reasons
