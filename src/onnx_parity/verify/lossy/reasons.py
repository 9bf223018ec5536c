"""Says why a weight or a value loses much when it is rounded, where its numbers show that."""

from dataclasses import dataclass

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.verify.lossy.weights import Weight

_OUTLIER = 30  # times the median size
# No calibration on such rows clips this share of them, or leaves all but this share of its range.
_MUCH_CLIPPED, _LITTLE_USED = 0.04, 1 / 6
_MANY_CLIPPED, _ENOUGH_VALUES = 50, 500  # from which those shares are no chance


@dataclass(frozen=True)
class Reason:
    text: str
    is_of_calibration: bool = False  # so it depends on how like the calibration's the rows are
    is_unfit: bool = False  # the calibrated range is far from what these rows need
    is_mild: bool = False  # any calibration leaves some values outside its range


def of_values(steps: Array, low: Array, high: Array, kind: str) -> Reason | None:
    """`steps` are the values over their scale, and `low` and `high` the range of the type."""
    sizes, span = np.abs(steps[steps != 0]), float(high - low)
    if not sizes.size:
        return None
    beyond = np.abs(steps - np.clip(steps, low, high))
    if np.square(beyond).mean() > 1 / 3:  # four times what rounding costs
        text = (
            f"{_share(beyond > 0.5)} of its values lie outside the range that was calibrated, "
            "and are clipped. Calibrate on rows like these."
        )
        is_much = bool(np.sum(beyond > 0.5) >= max(_MUCH_CLIPPED * sizes.size, _MANY_CLIPPED))
        return Reason(text, True, is_unfit=is_much, is_mild=not is_much)
    if kind == "static" and (used := sizes.max() / max(high, -low)) < _LITTLE_USED:
        text = (
            f"Its values fill only {100 * used:.2g}% of the range that was calibrated, as after "
            "an outlier among the calibration's rows, or with a wrong scale."
        )
        return Reason(text, True, is_unfit=steps.size >= _ENOUGH_VALUES)
    if span < 2 * _OUTLIER * np.median(sizes):
        return None
    return Reason(
        f"An outlier among its {'inputs' if kind == 'dynamic' else 'values'}, "
        f"{sizes.max() / np.median(sizes):.3g} times their median size, sets the scale, "
        f"so {_share(sizes < 0.5)} of them round to zero."
    )


def of_weight(weight: Weight, is_table: bool) -> Reason | None:
    if weight.original is None:
        return None
    stored, original = weight.read(), weight.real(weight.original)
    sizes = np.abs(original[original != 0])
    if not sizes.size:
        return None
    largest, middle = float(sizes.max()), float(np.median(sizes))
    if np.any(np.abs(original - stored.values) > 2 * stored.step):
        return Reason(f"Its constant {weight.name} reaches {largest:.3g}, and is clipped.")
    if weight.is_float:
        text = f"Its constant {weight.name}, about {middle:.3g}, is too small for the type."
        return Reason(text) if middle < min(1e-4, 1e3 * float(stored.step.min())) else None
    needed = 2 * largest / 2 ** min(weight.bits, 8)  # the step of one scale for all, at most
    step = float(np.max(stored.step * (np.abs(original) >= middle)))
    if step * _LITTLE_USED > needed:
        text = f"The scale of {weight.name} is {step / needed:.3g} times what its values need."
        return Reason(text, is_unfit=True)
    if largest < _OUTLIER * middle:
        return None
    text = (
        f"An outlier of {largest:.3g} among its weights, half of which are under {middle:.2g}, "
        f"sets the scale, so {_share((stored.values == 0)[original != 0])} of them round to zero."
    )
    is_one_scale = np.ptp(stored.step) == 0 and original.ndim > 1
    return Reason(f"{text} Try `per_channel=True`." if is_one_scale and not is_table else text)


def _share(mask: Array) -> str:
    return f"{100 * float(np.mean(mask)):.3g}%"
