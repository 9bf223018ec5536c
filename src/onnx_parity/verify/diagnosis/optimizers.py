"""Finds whether onnxruntime's optimizer causes a difference, and at which level and pass."""

from collections.abc import Callable, Sequence

from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.verify.diagnosis.failed_check import FailedCheck
from onnx_parity.verify.diagnosis.shrinking import fewest

_LEVELS = ("none", "basic", "extended", "all")
# onnxruntime has no call that lists its passes. It ignores a name that it does not know.
_PASSES = """
    AttentionFusion BiasDropoutFusion BiasGeluFusion BiasSoftmaxFusion CastChainElimination
    CastElimination ClipQuantRewrite CommonSubexpressionElimination ConstantFolding ConstantSharing
    ConvActivationFusion ConvAddActivationFusion ConvAddFusion ConvBNFusion ConvMulFusion
    DivMulFusion DoubleQDQPairsRemover DynamicQuantizeMatMulFusion EliminateDropout
    EliminateIdentity EliminateSlice EmbedLayerNormFusion ExpandElimination FastGeluFusion
    FuseReluClip GatherSliceToSplitFusion GatherToSliceFusion GeluFusionL1 GeluFusionL2
    GemmActivationFusion GemmSumFusion GemmTransposeFusion LabelEncoderFusion LayerNormFusionL1
    LayerNormFusionL2 MatMulActivationFusion MatMulAddFusion MatMulIntegerToFloatFusion
    MatMulNBitsFusion MatMulScaleFusion MatMul_BatchNormalization_Fusion MatmulTransposeFusion
    NchwcTransformer NhwcTransformer NoopElimination NotWhereFusion Pad_Fusion
    PreShapeNodeElimination QDQFinalCleanupTransformer QDQPropagationTransformer
    QDQS8ToU8Transformer QDQSelectorActionTransformer QuickGeluFusion ReluQuantRewrite ReshapeFusion
    SimplifiedLayerNormFusion SkipLayerNormFusion TransposeOptimizer UnsqueezeElimination
"""


def blame_optimizer(failed: FailedCheck) -> str | None:
    """Describe the optimization that causes the difference, on either side, or return None."""
    candidate, other, feeds = failed.candidate, failed.reference_file, failed.feeds
    message = _examine(candidate, lambda side: failed.diff(side).agrees)
    if message is None and other is not None:
        actual = candidate(feeds, failed.expected)
        message = _examine(other, lambda side: failed.between(side(feeds), actual).agrees)
    return message


def _examine(side: OnnxRunner, agrees: Callable[[OnnxRunner], bool]) -> str | None:
    def agrees_with(**settings: object) -> bool:
        try:
            return agrees(side.with_settings(**settings))
        except Exception:
            return False

    def without(passes: Sequence[str]) -> bool:
        return agrees_with(
            optimization=level, disabled_optimizers=[*side.spec.disabled_optimizers, *passes]
        )

    if (
        side.spec.engine != "onnxruntime"
        or side.spec.optimization == "none"
        or not agrees_with(optimization="none")
    ):
        return None
    level = next((level for level in _LEVELS[1:] if not agrees_with(optimization=level)), None)
    if level is None:
        return None
    message = f"The optimizer of {side.label} causes it, from the level `{level}` on"
    passes = fewest(_PASSES.split(), without) if without(_PASSES.split()) else []
    return f"{message}, in the pass {' and '.join(passes)}." if passes else f"{message}."
