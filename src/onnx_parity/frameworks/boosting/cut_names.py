"""XGBoost measures the names of categories in letters, and stores that many bytes.

So with letters outside ASCII the names are cut in the wrong places, and the last ones are lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.errors import UsageError


@dataclass(frozen=True)
class CutNames:
    offsets: list[int]
    text: bytes

    @classmethod
    def among(cls, stored: dict[str, Any]) -> "CutNames | None":
        """Read one column's entry in the model's JSON. None if its names are whole."""
        if not {"offsets", "values"} <= stored.keys():
            return None
        text = np.array(stored["values"], int).astype(np.uint8).tobytes()
        return None if text.isascii() else cls(stored["offsets"], text)

    def pieces(self) -> list[str]:
        return [self.text[a:b].decode(errors="replace") for a, b in pairwise(self.offsets)]

    def fits(self, names: Sequence[Any]) -> bool:
        """Tell whether these names are stored as this, cut or whole."""
        encoded = [str(name).encode() for name in names]
        ends = ([0, *accumulate(map(len, own))] for own in (map(str, names), encoded))
        return self.offsets in ends and b"".join(encoded).startswith(self.text)

    def restored(self, column: "pd.Series[Any]") -> list[Any]:
        listed = column.astype("category").cat.categories.tolist()
        for names in (listed, sorted(listed, key=str)):
            if self.fits(names):
                return names
        raise UsageError(
            f"XGBoost does not keep the names of the categories of {column.name} whole, since some "
            f"have letters outside ASCII. Give rows that hold all {len(self.offsets) - 1} of them "
            "and no other, or a `category` column as in training."
        )
