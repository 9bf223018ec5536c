"""Every probe by name. A probe returns None for a model that it does not apply to."""

from collections.abc import Callable

from onnx_parity.oracles.table import Columns
from onnx_parity.probes import boundaries, categories, numbers, text
from onnx_parity.probes.material import Material

PROBES: dict[str, Callable[[Material], Columns | None]] = {
    "missing-values": numbers.missing_values,
    "zeros": numbers.zeros,
    "negatives": numbers.negatives,
    "far-values": numbers.far_values,
    "boundaries": boundaries.boundaries,
    "firm-boundaries": boundaries.firm_boundaries,
    "known-categories": categories.known_categories,
    "unseen-categories": categories.unseen_categories,
    "empty-categories": categories.empty_categories,
    **text.TEXT_PROBES,
}
