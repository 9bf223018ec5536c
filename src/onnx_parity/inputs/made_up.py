"""Makes up values for each column, of the kind that real rows have, for examples that are shipped.

No cell is copied, unless the file holds that value anyway, as it does a category.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.reading import all_nodes, all_tensors
from onnx_parity.inputs.columns import is_missing, is_time

_LARGEST_TABLE = 100_000
_FEW_VALUES = 30
_WORDS_IN_A_DOCUMENT = 6
_COMMON = 20  # a word that so many different cells have is a part of their form, such as a unit
_LETTERS, _DIGITS = re.compile(r"[^\W\d_]+"), re.compile(r"\d+")
_SIGNS = re.compile(r"[^\w\x00-\x7f€£]")  # such as emoji


def constants_in(model: onnx.ModelProto) -> set[Any]:
    """Return the texts that a file holds, and the numbers of its smaller tables."""
    tensors = (own for _, own in all_tensors(model) if math.prod(own.dims) <= _LARGEST_TABLE)
    found = {v for own in tensors for v in onnx.numpy_helper.to_array(own).ravel().tolist()}
    for node in (own for own in all_nodes(model) if "TreeEnsemble" not in own.op_type):
        for attribute in node.attribute:
            found.update(attribute.ints, attribute.floats, map(bytes.decode, attribute.strings))
    return found


def made_up(
    real: Array,
    count: int,
    rng: np.random.Generator,
    constants: Collection[Any],
    categories: Sequence[Any] = (),
    terms: Sequence[str] = (),
    *,
    keeps_common_words: bool = False,
) -> Array:
    """`categories` and `terms` are those that the model knows for this column."""
    present = real[~is_missing(real)]
    distinct = [] if is_time(real) else [v for v in dict.fromkeys(present.tolist()) if v != ""]
    is_text = any(isinstance(value, str) for value in distinct)
    held = [value for value in distinct if value in constants]
    if terms:
        picks = rng.integers(len(terms), size=(count, _WORDS_IN_A_DOCUMENT))
        values: Any = [" ".join(terms[n] for n in own) for own in picks]
    elif is_time(real):
        values = _times(present, count, rng)
    elif real.dtype == bool or (distinct and all(isinstance(v, bool) for v in distinct)):
        values = (rng.random(count) < 0.5).tolist()
    elif categories or (held and (is_text or len(held) == len(distinct) <= _FEW_VALUES)):
        known = list(categories) or sorted(held, key=str)
        values = [known[n % len(known)] for n in rng.permutation(max(count, len(known)))[:count]]
    elif is_text or (real.dtype == object and not distinct):
        values = _masked(list(map(str, distinct)) or ["example"], count, rng, keeps_common_words)
    else:
        values = _numbers(present.astype(float), count, rng)
    return np.array(values, real.dtype)


def _numbers(present: Array, count: int, rng: np.random.Generator) -> list[Any]:
    """Draw them between two round numbers, among which most real ones lie."""
    finite = present[np.isfinite(present)]
    low, high = np.quantile(finite, [0.1, 0.9]) if len(finite) else (0.0, 1.0)
    if low == high and len(finite):
        low, high = finite.min(), finite.max()
    is_whole = bool(len(finite)) and not (finite % 1).any()
    digits = -math.floor(math.log10((high - low) / 2 or abs(high) / 10 or 1))
    low, high = (round(end, min(digits, 0) if is_whole else digits) for end in (low, high))
    drawn = rng.uniform(low, high, count).tolist()
    return [round(value) if is_whole else round(value, digits + 2) for value in drawn]


def _times(present: Array, count: int, rng: np.random.Generator) -> Array:
    """Dates lie in the year of the median, and spans of time within ten days."""
    seconds = rng.integers(365 * 86400, size=count)
    if present.dtype.kind == "m":
        return np.asarray((seconds // 36).astype("m8[s]"))
    middle = np.sort(present)[len(present) // 2] if len(present) else np.datetime64("2020")
    has_times = (present != present.astype("M8[D]")).any()
    times = middle.astype("M8[Y]") + seconds.astype("m8[s]")
    return np.asarray(times if has_times else times.astype("M8[D]"))


def _masked(
    texts: Sequence[str], count: int, rng: np.random.Generator, keeps_words: bool
) -> list[str]:
    """Keep the form of real texts, which code may parse, with other letters and digits."""
    uses = Counter(word for text in texts for word in set(_LETTERS.findall(text)))

    def word(found: re.Match[str]) -> str:
        is_common = keeps_words and uses[found[0]] >= _COMMON
        return found[0] if is_common else "".join("xX"[own.isupper()] for own in found[0])

    def number(found: re.Match[str]) -> str:
        """Those of one, two and four digits can stand in a date."""
        if (size := len(found[0])) in (2, 4):
            return f"{rng.integers(1, 13):02}" if size == 2 else str(rng.integers(2020, 2030))
        return "".join(map(str, rng.integers(1, 10, size)))

    chosen = (_SIGNS.sub("?", texts[n]) for n in rng.integers(len(texts), size=4 * count))
    masked, real = [_DIGITS.sub(number, _LETTERS.sub(word, text)) for text in chosen], set(texts)
    new = [text for text in masked if text not in real] or [f"{masked[0]} x"]
    return [new[n % len(new)] for n in range(count)]
