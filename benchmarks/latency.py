"""The latency of repaired files against the stock exports of the same models, on one thread."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import onnx
import onnxruntime
from measuring import scratch, show
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from onnx_parity.catalogue.customers import NUMBERS, customers, target_of
from onnx_parity.convert.exact import exact_file
from onnx_parity.convert.stock import stock_file
from onnx_parity.frameworks.sources import source_of
from onnx_parity.inputs.feeding import Feeder
from onnx_parity.inputs.table import Table

_ROUNDS, _SECONDS = 9, 0.05


def models() -> Iterator[tuple[str, Any, Any]]:
    """Only models that skl2onnx converts at all can be timed."""
    table = customers(2000, 0).astype({"visits": float, "plan": object})
    two, three, amount = (target_of(table, p) for p in ("binary", "multiclass", "regression"))
    numbers = table[NUMBERS].astype(float)

    def scaled(*last: Any) -> Any:
        return make_pipeline(SimpleImputer(), StandardScaler(), *last)

    def mixed(last: Any) -> Any:
        encoder = OneHotEncoder(handle_unknown="ignore")
        branches = [(scaled(), NUMBERS), (encoder, ["town", "plan", "tier"])]
        return make_pipeline(make_column_transformer(*branches, sparse_threshold=0), last)

    used = table[[*NUMBERS, "town", "plan", "tier"]]
    text = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression()
    )
    for name, estimator, rows, target in [
        ("mixed columns, logistic", mixed(LogisticRegression()), used, two),
        ("mixed columns, ridge", mixed(Ridge()), used, amount),
        ("mixed columns, forest", mixed(ensemble.RandomForestClassifier(max_depth=8)), used, three),
        ("mixed columns, boosting", mixed(ensemble.GradientBoostingRegressor()), used, amount),
        ("forest on gaps", ensemble.RandomForestRegressor(max_depth=10), numbers, amount),
        (
            "histogram boosting",
            ensemble.HistGradientBoostingRegressor(loss="gamma"),
            numbers,
            amount,
        ),
        (
            "isotonic",
            scaled(CalibratedClassifierCV(LogisticRegression(), method="isotonic")),
            numbers,
            two,
        ),
        ("tuned threshold", TunedThresholdClassifierCV(scaled(LogisticRegression())), numbers, two),
        ("neighbours", scaled(KNeighborsRegressor(weights="distance")), numbers, amount),
        ("support vectors", scaled(SVC()), numbers, two),
        ("network", scaled(MLPClassifier(max_iter=20)), numbers, three),
        ("text", text, table["note"].to_numpy(object), two),
    ]:
        yield name, estimator.fit(rows, target * 1 if target is two else target), rows


def timer(model: onnx.ModelProto, rows: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    table = Table(rows)
    feeds = Feeder(model, table).feeds(table.columns)

    def seconds_per_call() -> float:
        started, calls = time.perf_counter(), 0
        while (spent := time.perf_counter() - started) < _SECONDS:
            session.run(None, feeds)
            calls += 1
        return spent / calls

    return seconds_per_call


def main() -> None:
    for name, estimator, rows in models():
        source = source_of(estimator)
        files = exact_file(source, rows[:100]).model(), stock_file(source, rows[:100], "stock")[0]
        for count in (1, 1000):
            timers = [timer(file, rows[:count]) for file in files]
            rounds = [[run() for run in timers] for _ in range(_ROUNDS)]
            ours, stock = map(statistics.median, zip(*rounds, strict=True))
            show(
                f"{name}, {count}",
                ours / stock,
                "<= 1.5",
                f"{ours * 1e6:,.0f} against {stock * 1e6:,.0f} µs",
            )


if __name__ == "__main__":
    with scratch():
        main()
