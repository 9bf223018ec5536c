"""What `compare` tries: other sizes, zeros, padding and NaN. And what it does not blame B for."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import cli

from onnx_parity import compare
from onnx_parity.core.errors import asking_a_model
from onnx_parity.inputs import graph_structure
from onnx_parity.inputs.axes import Axis, resized

RNG = np.random.default_rng(0)
CONSTANTS = {
    "zero": np.float32(0),
    "tiny": np.float32(1e-12),
    "sixteen": np.float32(16),
    "lowest": np.float32(-3e38),
    "at0": np.array([0]),
    "at1": np.array([1]),
    "at2": np.array([2]),
    "at100": np.array([100]),
    "pad": np.array(977),
    "rate": np.array(16_000),
    "words": RNG.normal(size=1000).astype("f"),
    "wide": RNG.normal(size=(37, 3)).astype("f"),
    "long": RNG.normal(size=(1, 1, 200)).astype("f"),
    "six": np.float32(6),
    "seven": np.array(7),
    "axis1": np.array(1),
    "at256": np.array([256]),
    "one_of_8": np.arange(8) == 5,
    "one_of_1500": np.arange(1500) == 1400,
    "first": np.array([True, False, False]),
}


def graph(inputs, body, output="float[?, ?]"):
    head = '<ir_version: 10, opset_import: ["": 21]>'
    model = onnx.parser.parse_model(f"{head} g ({inputs}) => ({output} y) {{ {body} }}")
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(value), name)
        for name, value in CONSTANTS.items()
        if name in read
    )
    return model


def normal(*shape):
    return RNG.normal(size=shape).astype("f")


def failing(report):
    return [check.inputs or check.kind for check in report.checks if check.fails]


def answer(model, feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


MEAN, SUM = "y = ReduceMean(x, at1)", "y = ReduceSum(x, at1)"
LOOKUP = "e = Gather(words, x) "
MASKED = "m = Cast<to=1>(mask) h = Mul(e, m) s = ReduceSum(h, at1) "
IDS, ONES = np.array([[5, 17, 300, 8]]), np.ones((1, 4), np.int64)
NAN_ROW = {"x": np.array([[np.nan, 1, 2]], "f")}
# The probe that must show it, the inputs, A, B, the user's sample, and inputs on which they differ.
FAULTS = {
    "frozen length": (
        "sizes",
        "float[N, L] x",
        MEAN,
        "s = ReduceSum(x, at1) y = Div(s, sixteen)",
        {"x": normal(1, 16)},
        {"x": normal(1, 5)},
    ),
    "cut at a traced length": (
        "sizes",
        "float[?, ?] x",
        SUM,
        "c = Slice(x, at0, at100, at1) y = ReduceSum(c, at1)",
        None,
        {"x": normal(1, 101)},
    ),
    "mixed rows, and one given": (
        "sizes",
        "float[N, 4] x",
        "m = ReduceMean(x, at1) y = Sub(x, m)",
        "m = ReduceMean(x) y = Sub(x, m)",
        {"x": normal(1, 4)},
        {"x": normal(2, 4)},
    ),
    "unnamed axes that move together": (
        "sizes",
        "float[?, ?] x, float[?, ?] z",
        "p = Mul(x, z) y = ReduceMean(p, at1)",
        "p = Mul(x, z) s = ReduceSum(p, at1) y = Div(s, sixteen)",
        None,
        {"x": normal(1, 5), "z": normal(1, 5)},
    ),
    "unnamed axes that move apart": (
        "sizes",
        "float[?, 4] x, float[?, 4] z",
        "a = ReduceSum(x, at0) b = ReduceSum(z, at0) y = Add(a, b)",
        "s = Add(x, z) y = ReduceSum(s, at0)",
        {"x": normal(1, 4), "z": normal(1, 4)},
        {"x": normal(3, 4), "z": normal(1, 4)},
    ),
    "an axis that is the sum of two": (
        "sizes",
        "float[N, P] x, float[N, S] z, float[N, T] w",
        "c = Concat<axis=1>(x, z) p = Mul(c, w) y = ReduceMean(p, at1)",
        "c = Concat<axis=1>(x, z) p = Mul(c, w) s = ReduceSum(p, at1) y = Div(s, sixteen)",
        {"x": normal(1, 11), "z": normal(1, 5), "w": normal(1, 16)},
        {"x": normal(1, 2), "z": normal(1, 5), "w": normal(1, 7)},
    ),
    "lost epsilon": (
        "zeros",
        "float[N, 8] x",
        "n = ReduceL2(x, at1) d = Max(n, tiny) y = Div(x, d)",
        "n = ReduceL2(x, at1) y = Div(x, n)",
        None,
        {"x": np.zeros((1, 8), "f")},
    ),
    "lost guard for an empty mask": (
        "zeros",
        "int64[N, L] x, int64[N, L] mask",
        LOOKUP + MASKED + "n = ReduceSum(m, at1) d = Max(n, tiny) y = Div(s, d)",
        LOOKUP + MASKED + "n = ReduceSum(m, at1) y = Div(s, n)",
        None,
        {"x": IDS, "mask": 0 * ONES},
    ),
    "ignored mask": (
        "padding",
        "int64[N, L] x, int64[N, L] mask",
        LOOKUP + MASKED + "y = Identity(s)",
        LOOKUP + "y = ReduceSum(e, at1)",
        {"x": IDS, "mask": ONES},
        {"x": IDS, "mask": np.array([[1, 1, 0, 0]])},
    ),
    "lost padding id": (
        "padding",
        "int64[N, 4] x",
        LOOKUP + "k = Equal(x, pad) y = Where(k, zero, e)",
        LOOKUP + "y = Identity(e)",
        {"x": IDS},
        {"x": np.array([[5, 977, 977, 977]])},
    ),
    "NaN by equality": (
        "missing-values",
        "float[N, 1, L] x",
        "k = Equal(x, x) f = Where(k, x, zero) y = ReduceSum<keepdims=0>(f, at2)",
        "y = ReduceSum<keepdims=0>(x, at2)",
        None,
        {"x": NAN_ROW["x"][None]},
    ),
    "NaN by a comparison, in one column": (
        "missing-values",
        "float[N, 3] x",
        "k = Greater(x, lowest) o = Not(first) j = Or(k, o) y = Where(j, x, zero)",
        "y = Identity(x)",
        None,
        NAN_ROW,
    ),
    "NaN behind other steps": (
        "missing-values",
        "float[N, 3] x",
        "t = Tanh(x) k = IsNaN(t) y = Where(k, zero, t)",
        "y = Tanh(x)",
        {"x": normal(1, 3)},
        NAN_ROW,
    ),
    "NaN in one channel": (
        "missing-values",
        "float[N, L, 8] x",
        "n = IsNaN(x) k = And(n, one_of_8) f = Where(k, six, x) y = ReduceSum<keepdims=0>(f, at2)",
        "y = ReduceSum<keepdims=0>(x, at2)",
        None,
        {"x": np.where(CONSTANTS["one_of_8"], np.nan, np.ones((1, 2, 8), "f"))},
    ),
    "NaN in one of many columns": (
        "missing-values",
        "float[N, 1500] x",
        "n = IsNaN(x) k = And(n, one_of_1500) f = Where(k, six, x) y = ReduceSum(f, at1)",
        SUM,
        None,
        {"x": np.where(CONSTANTS["one_of_1500"], np.nan, np.ones((1, 1500), "f"))},
    ),
    "lost guard for infinity": (
        "missing-values",
        "float[N, 3] x",
        "k = IsInf(x) y = Where(k, zero, x)",
        "y = Identity(x)",
        None,
        {"x": np.array([[np.inf, 1, 2]], "f")},
    ),
    "a mask taken for a length": (
        "padding",
        "int64[N, L] x, int64[N, L] mask",
        LOOKUP + MASKED + "y = Identity(s)",
        LOOKUP + "n = ReduceSum(mask, at1) o = Max(mask, at1) p = CumSum(o, axis1) "
        "k = LessOrEqual(p, n) h = Where(k, e, zero) y = ReduceSum(h, at1)",
        None,
        {"x": IDS, "mask": np.array([[0, 0, 1, 1]])},
    ),
    "a bound beyond the given rows": (
        "far-values",
        "float[N, 3] x",
        "y = Clip(x, zero, six)",
        "y = Relu(x)",
        {"x": np.array([[0.01, -0.02, 0.03], [0.02, 0.01, -0.01]], "f")},
        {"x": np.full((1, 3), 7, "f")},
    ),
    "a cut of wide vectors": (
        "sizes",
        "float[N, L, 768] x",
        "y = ReduceSum<keepdims=0>(x, at1)",
        "c = Slice(x, at0, at256, at1) y = ReduceSum<keepdims=0>(c, at1)",
        None,
        {"x": np.ones((1, 257, 768), "f")},
    ),
    "the sign of a remainder": (
        "far-values",
        "int64[N, 3] x",
        "m = Mod(x, seven) y = Cast<to=1>(m)",
        "m = Mod<fmod=1>(x, seven) y = Cast<to=1>(m)",
        None,
        {"x": np.array([[-3, 2, -9]])},
    ),
    "the branch of one sample rate": (
        "data",
        "float[N, 3] x, int64 r",
        "k = Equal(r, rate) n = Neg(x) y = Where(k, n, x)",
        "y = Identity(x)",
        None,
        {"x": normal(1, 3), "r": np.array(16_000)},
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_beyond_the_sample_is_found(name):
    probe, inputs, one, other, sample, showing = FAULTS[name]
    a, b = graph(inputs, one), graph(inputs, other)
    assert not np.allclose(answer(a, showing), answer(b, showing), equal_nan=True)
    assert compare(a, a, sample).verdict == "pass"
    assert probe in failing(compare(a, b, sample))


def test_nan_that_no_graph_defines_is_not_held_against_b():
    a = graph("float[N, 3] x", "y = ReduceMax(x, at1)")
    b = graph("float[N, 3] x", "v, i = TopK(x, at1) y = Identity(v)")
    row = {"x": np.array([[1, np.nan, 2]], "f")}
    assert not np.isnan(answer(a, row)).any()
    assert [compare(*pair).verdict for pair in ((a, b), (b, a))] == ["pass", "pass"]
    assert compare(a, a, targets=["ort-cpu", "reference"]).verdict == "pass"


def test_indices_are_never_negative():
    a = graph("int64[N, 4] x", "y = Gather(words, x)")
    b = graph("int64[N, 4] x", "i = Abs(x) y = Gather(words, i)")
    assert compare(a, b).verdict == "pass"


def test_what_left_padding_itself_gives_is_not_held_against_b():
    start = LOOKUP + "m = Cast<to=1>(mask) h = Mul(e, m) s = CumSum(h, axis1) n = CumSum(m, axis1) "
    ends = ("d = Max(n, tiny) y = Div(s, d)", "k = Equal(n, zero) q = Div(s, n) y = Where(k, e, q)")
    a, b = (graph("int64[N, L] x, int64[N, L] mask", start + end) for end in ends)
    assert compare(a, b).verdict == "pass"


def test_masks_stay_valid_at_other_sizes():
    feeds = {"mask": np.array([[1, 1, 0, 0], [0, 0, 1, 1]]), "lengths": np.array([2, 4])}
    axis = Axis("L", 4, (("mask", 1),))
    assert resized(feeds, {axis: 6}, RNG)["mask"].tolist()[0] == [1, 1, 1, 0, 0, 0]
    cut = resized(feeds, {axis: 1})
    assert (cut["mask"].tolist(), cut["lengths"].tolist()) == ([[1], [1]], [1, 1])


@pytest.mark.parametrize(
    ("inputs", "sample"),
    [
        ("float[1, L] x", None),
        ("float[N, 16] x", normal(3, 5)),
        ("float[L] x", None),
        ("float16[N, L] x", None),
    ],
)
def test_b_must_take_what_a_takes(inputs, sample):
    a, b = (graph(own, "y = Cast<to=1>(x)") for own in ("float[N, L] x", inputs))
    assert "signature" in failing(compare(a, b, sample))


def test_a_shape_allows_only_a_size_that_b_declares():
    onnx.save(a := graph("float[N, L] x", MEAN), "a.onnx")
    onnx.save(frozen := graph("float[N, 16] x", MEAN), "b.onnx")
    np.save("rows.npy", normal(3, 16))
    command = ("compare", "a.onnx", "b.onnx", "--data", "rows.npy")
    refused = cli(*command)
    assert (refused.code, "--shape x=2x16" in " ".join(refused.out.split())) == (1, True)
    assert cli(*command, "--shape", "x=2x16").code == 0
    assert [compare(a, frozen, shapes={"L": n}).verdict for n in (16, 8)] == ["pass", "fail"]
    hidden = graph("float[N, L] x", FAULTS["frozen length"][3])
    assert failing(compare(a, hidden, shapes={"L": 16})) == ["sizes"]


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[?, ?] x", "p = MatMul(x, wide) y = %s(p)"),
        (
            "float[?, ?] x, float[1, ?, 1] state",
            "u = Unsqueeze(x, at1) c = Conv(u, long) t = Transpose<perm=[1, 0, 2]>(c) "
            "j = Concat<axis=2>(t, state) s = Squeeze(j, at0) y = %s(s)",
        ),
    ],
)
def test_sizes_that_a_refuses_lead_to_others(inputs, body):
    a, b = (graph(inputs, body % last) for last in ("Tanh", "Softsign"))
    assert [compare(a, other).verdict for other in (a, b)] == ["pass", "fail"]


def test_inputs_that_a_refuses_are_no_fault_of_b():
    body = "s = Constant<value_ints=[-1, 1009]>() y = Reshape(x, s)"
    a = graph("float[1, L] x", body)
    for report in (compare(a, a), compare(a, a, normal(1, 5))):
        assert (report.verdict, "A refuses" in report.checks[0].message) == ("incomplete", True)
    assert compare(a, a, shapes={"L": 1009}).verdict == "pass"


def test_b_is_invalid_only_where_a_is_not():
    valid, old = (graph("float[N, 3] x", "y = Tanh(x)") for _ in range(2))
    old.graph.output[0].type.tensor_type.ClearField("shape")
    with pytest.raises(onnx.checker.ValidationError):
        onnx.checker.check_model(old)
    verdicts = [compare(*pair).verdict for pair in ((old, old), (old, valid), (valid, old))]
    assert verdicts == ["pass", "pass", "fail"]
    old.graph.node[0].op_type = "Unheard"
    assert compare(old, old).verdict == "incomplete"


def test_documents():
    a, b = (
        graph("string[N] x", body, "string[N]")
        for body in ("y = Identity(x)", "y = StringConcat(x, x)")
    )
    Path("texts.txt").write_text("a good film\nbad\n")
    for texts in (["a good film", "bad"], "texts.txt"):
        assert [compare(a, other, texts).verdict for other in (a, b)] == ["pass", "fail"]


def test_only_the_engines_refusal_leaves_a_part_unread():
    model = graph("float[N, 3] x", "t = Tanh(x) y = Greater(t, zero)", "bool[N, 3]")

    def splits(view):
        return graph_structure.structure_of(model, lambda name: view, {"x": normal(1, 3)}).splits

    def refusing(rows):
        with asking_a_model():
            return answer(model, {"x": normal(1, 4)})

    assert splits(lambda rows: rows["x"])
    assert not splits(refusing)
    with pytest.raises(KeyError):
        splits(lambda rows: rows["misspelt"])


def test_a_generated_speed_is_a_modest_factor():
    from onnx_parity.inputs.generated import generate

    model = onnx.parser.parse_model("f (float[1] speed) => (float[1] y) { y = Neg(speed) }")
    speeds = [generate(model, model.graph.input, {}, 0, draw)["speed"][0] for draw in range(16)]
    assert 0.5 <= min(speeds) < max(speeds) <= 2
