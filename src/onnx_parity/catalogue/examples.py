"""Cases for the worked examples in `custom`."""

from collections.abc import Iterator

from sklearn.linear_model import LogisticRegression, Ridge

from onnx_parity.catalogue.case import Case, GraphRules
from onnx_parity.catalogue.custom import extra_output, from_operators, sub_estimator


def cases() -> Iterator[Case]:
    for example in (from_operators, sub_estimator, extra_output):
        example.register()
    rules = GraphRules(has=("Min", "Max"), initializers=2)
    for bits in (32, 64):
        model = from_operators.Winsorizer()
        case_id = f"custom/Winsorizer/f{bits}"
        yield Case(case_id, "custom", model, "regression", f"float{bits}", graph=rules)
    yield Case(
        "custom/LogTargetRegressor/f32",
        "custom",
        sub_estimator.LogTargetRegressor(Ridge()),
        "regression",
        graph=GraphRules(has=("LinearRegressor", "Exp")),
    )
    yield Case(
        "custom/ConfidentClassifier/f32",
        "custom",
        extra_output.ConfidentClassifier(LogisticRegression()),
        "multiclass",
        graph=GraphRules(lacks=("ZipMap",), outputs=tuple(extra_output.METHODS)),
        methods=extra_output.METHODS,
    )
