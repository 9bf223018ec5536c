"""For an operation that cannot be traced, the nearest thing that works."""

import difflib

from onnx_parity.convert.tracing.objects.registry import FUNCTIONS, METHODS
from onnx_parity.convert.tracing.trace import SEE_TABLE

_KEEP = "Compute it on the training rows, keep the result with the model, and use "
_FIT = "Fit it on the training rows, and only call `transform` or `predict` here."
# These answer a row by looking at other rows.
ACROSS_ROWS = {
    "qcut rank percentileofscore rankdata": f"{_KEEP}`pd.cut` or `np.interp` with those edges.",
    "factorize ngroup": f"{_KEEP}`map`.",
    "groupby transform pivot pivot_table crosstab": f"{_KEEP}`map` or `merge`.",
    "ffill bfill pad backfill interpolate": f"{_KEEP}`fillna` with that value.",
    "shift diff pct_change rolling expanding ewm resample roll gradient convolve": (
        "Give the earlier values to the model as columns of their own."
    ),
    "cumsum cumprod cummax cummin cumcount": "Give the running value as a column of its own.",
    "duplicated drop_duplicates sort_values sample shuffle": "Do that before the model.",
    "zscore scale minmax_scale robust_scale winsorize": f"{_KEEP}plain arithmetic or `clip`.",
    "fit fit_transform fit_predict partial_fit": _FIT,
}
_OTHERS = {
    "query eval": 'Write it with columns, as in `df["a"] > 1`.',
    "explode melt stack unstack": "A file gives one answer for each row.",
    "to_period": "Use `.dt.year` and `.dt.month`, or `strftime`.",
    "hash md5 sha1 sha256 crc32 murmurhash3_32": "Look the known values up with `map`.",
    "loads literal_eval json_normalize": "Parse it before the model, or use `str.extract`.",
    "tz_convert tz_localize astimezone": "Use `.dt.tz_convert` on the whole column.",
    "convert_dtypes": "Use `astype`.",
}


def _among(table: dict[str, str], name: str) -> str:
    return next((advice for names, advice in table.items() if name in names.split()), "")


def advice_for(name: str) -> tuple[bool, str]:
    """Return whether an operation depends on the batch, and what to do."""
    name = name.rpartition(".")[2]
    if advice := _among(ACROSS_ROWS, name):
        return True, advice
    if not (advice := _among(_OTHERS, name)):
        known = {own for _, own in METHODS} | {getattr(f, "__name__", "") for f in FUNCTIONS}
        nearest = [] if name in known else difflib.get_close_matches(name, sorted(known), 1, 0.9)
        advice = "Write it with arithmetic, `np.where`, `map` or `apply`."
        advice = f"The nearest that can be is `{nearest[0]}`." if nearest else advice
    return False, f"{advice} {SEE_TABLE}"
