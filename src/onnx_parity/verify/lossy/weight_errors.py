"""Tells whether stored weights are a rounding of given ones, and if not, how they differ."""

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.verify.lossy.weights import HALF_BOUND, Stored, Weight

# The converters to float16 clamp what lies outside these sizes.
_CLAMPED_BELOW, _CLAMPED_ABOVE = 1.3e-7, 1e4
# A calibration may clip a few outliers, but no more than this share to a quarter of their size.
_FAR_CLIPPED, _FEW_OUTLIERS = 1e-4, 2
# GPTQ and its like round many weights the other way on purpose, by a few steps and without a bias.
_TUNED_SHARE, _TUNED_STEPS, _SIGMAS = 0.01, 4, 6


def are_rounded(weight: Weight, stored: Stored, original: Array, slack: float) -> Array:
    """`slack` is a further error that is allowed, as a share of each weight."""
    with np.errstate(all="ignore"):
        nearest = np.clip(original, stored.low, stored.high)
        # A symmetric type leaves its lowest value unused, so a clipped weight may be a step off.
        steps = np.where(nearest == original, 0.501, 1.001)
        is_near = np.abs(stored.values - nearest) <= steps * stored.step + slack * np.abs(nearest)
        ours, theirs = np.abs(stored.values), np.abs(original)
        if weight.is_float:
            is_near |= np.fmax(ours, theirs) <= _CLAMPED_BELOW
            is_clamped = (ours == _CLAMPED_ABOVE) & (theirs > ours)
            is_clamped |= (ours >= stored.high) & (theirs >= stored.high)
            is_near |= is_clamped & (np.sign(original) == np.sign(stored.values))
            is_near |= np.isnan(original) & np.isnan(stored.values)
            return np.asarray(is_near)
        is_far = theirs > 4 * (np.abs(nearest) + stored.step)
    are_many = np.sum(is_far) > max(_FEW_OUTLIERS, _FAR_CLIPPED * original.size)
    return np.asarray(is_near & ~is_far if are_many else is_near)


def is_half_arithmetic(weight: Weight, stored: Stored, original: Array) -> bool:
    """An optimizer that folds weights in float16 is off by a few steps, in both directions."""
    with np.errstate(all="ignore"):
        size = np.abs(original) + np.sqrt(np.mean(np.square(original, dtype=float)))
        is_near = (np.abs(stored.values - original) <= HALF_BOUND / 2 * size).all()
    return weight.is_half and bool(is_near) and abs(_factor(stored, original) - 1) < 1e-3


def _in_steps(stored: Stored, original: Array) -> tuple[Array, Array, Array]:
    """Return the errors and the originals in steps, and where the type's range holds them."""
    step = np.broadcast_to(stored.step, original.shape).astype(float)
    is_inside = (original >= stored.low) & (original <= stored.high) & (step > 0)
    with np.errstate(all="ignore"):
        error = np.where(is_inside, (stored.values - original) / step, 0)
        return error, np.where(is_inside, original / step, 0), is_inside


def _factor(stored: Stored, original: Array) -> float:
    error, exact, _ = _in_steps(stored, original)
    with np.errstate(all="ignore"):
        return 1 + float((error * exact).sum() / (exact**2).sum())


def may_be_tuned(weight: Weight, stored: Stored, original: Array, is_off: Array) -> bool:
    error, exact, is_inside = _in_steps(stored, original)
    return bool(
        not weight.is_float
        and is_off[is_inside].sum() >= _TUNED_SHARE * is_off.size
        and (np.abs(stored.values - original) <= _TUNED_STEPS * stored.step)[is_off].all()
        and not _is_biased(error, exact, is_inside)
    )


def _is_biased(error: Array, exact: Array, is_inside: Array) -> bool:
    """Tell whether the errors follow the weights, or lean one way: overall or in some channel."""
    error, exact, is_inside = (np.reshape(own, (len(own), -1)) for own in (error, exact, is_inside))
    bound = _SIGMAS * min(np.sqrt(np.sum(error**2) / max(is_inside.sum(), 1)), 0.5)
    return any(
        np.any(np.abs((error * pattern).sum(axis)) > bound * np.sqrt((pattern**2).sum(axis)))
        for pattern in (exact, is_inside.astype(float))
        for axis in (None, 0, 1)
    )


def damage_in_words(stored: Stored, original: Array, is_off: Array) -> str:
    (error, exact, is_inside), factor = _in_steps(stored, original), _factor(stored, original)
    is_even = np.std(error - (factor - 1) * exact) < 0.35 * max(1, abs(factor))
    is_whole = is_off[is_inside].mean() > is_off.mean() / 2 if is_inside.any() else False
    if abs(factor - 1) > 5e-3 and is_even and is_whole:
        return f"they are {factor:.3g} times as large, as with a wrong scale"
    return f"{is_off.sum():,} of {is_off.size:,} are off by more than rounding"
