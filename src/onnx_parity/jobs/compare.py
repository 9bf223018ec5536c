"""The worker's side of `compare`: one pair of models, each on its target."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import onnx

from onnx_parity.core.errors import UsageError
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.core.suites.names import PROBES
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.graph.reading import all_nodes, attributes_of, real_inputs
from onnx_parity.inputs.generated import check_names
from onnx_parity.inputs.given import as_input
from onnx_parity.inputs.readers.onnx_files import open_onnx
from onnx_parity.verify.comparison import Comparison, as_file_check, checker_fault
from onnx_parity.verify.lossy.kinds import kinds_of, notes_on
from onnx_parity.verify.matching import match
from onnx_parity.verify.pair import Pair
from onnx_parity.verify.pair_inputs import PairInputs
from onnx_parity.verify.pair_probes import PairProbes
from onnx_parity.verify.signatures import Signatures
from onnx_parity.verify.tolerances import Strictness
from onnx_parity.verify.trials import batch_of
from onnx_parity.verify.variation import Variation

# In bytes. Evidence loads dozens of variants of a model, or two of a large one. A diagnosis holds
# several copies.
_LARGE, _LARGEST_FOR_EVIDENCE, _LARGEST_FOR_DIAGNOSIS = 32 << 20, 1 << 30, 256 << 20
_LABEL_KEYS = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
_A_IS_UNUSABLE = "This says nothing about B. Mend A, or choose a `--target` that runs it."
_SORT_B = (
    "onnxruntime's own tools leave nodes out of order, which other engines may refuse. To sort "
    "them: `model = onnx_ir.load(PATH); model.graph.sort(); onnx_ir.save(model, PATH)`."
)


def compare_pair(suite: Suite, pair: Pair) -> tuple[list[Check], list[str]]:
    """Return the checks, and notes on how the models were matched and fed."""
    files = TwoFiles(suite, pair)
    return files.explained(list(files.checks())), files.notes


class TwoFiles:
    def __init__(self, suite: Suite, pair: Pair) -> None:
        self._suite, self._pair, self._link = suite, pair, pair.link
        self._files = open_onnx(pair.sources[0]), open_onnx(pair.sources[1])
        self._matching = match(*self._files)
        self._values = [{v.name: v for v in real_inputs(file.proto)} for file in self._files]
        pairs = [(self._values[0][a], self._values[1][b]) for a, b in self._matching.inputs.items()]
        check_names(pair.shapes, [ours for ours, _ in pairs])
        self._signatures = Signatures(pairs, pair.shapes)
        self._a = a = self._runner(0)
        self.notes, self._variation = self._matching.notes, Variation()
        methods, classes = _classifier_outputs(self._files[0].proto)
        b, (kinds_a, kinds_b) = self._runner(1), (kinds_of(file.proto) for file in self._files)
        make: Callable[..., Comparison] = Comparison
        if kinds_b:  # other pairs do not pay for these imports
            from onnx_parity.verify.lossy.comparison import comparison_for

            make = comparison_for(a, b, self._files, (kinds_a, kinds_b), pair.inputs is None)
        self.notes += notes_on(kinds_a, kinds_b, b.spec, suite.min_agreement)
        self.comparison = make(
            suite,
            self._link,
            a,
            b,
            Strictness(
                bitwise_if_exact=True, pooled=True, least_relative_bound=a.spec.scaled_tolerance
            ),
            methods=methods,
            classes=classes,
            seeks_causes=self._files[0].size <= _LARGEST_FOR_EVIDENCE,
            is_large=self._files[0].size > _LARGE,
            variation=self._variation,
        )
        self._first: Batch | None = None

    def _runner(self, side: int) -> OnnxRunner:
        """Both runners take and give values under A's names."""
        letter, target, matching = "AB"[side], self._pair.targets[side], self._matching
        names = matching.inputs if side else {name: name for name in matching.inputs}
        values, is_runtime = self._values[side], self._link.stage == "runtime"
        return OnnxRunner.on_target(
            self._suite,
            target,
            self._files[side].source,
            label=target if is_runtime else letter,
            adapt=lambda feeds: {
                names[n]: as_input(v, values[names[n]], by_row=True) for n, v in feeds.items()
            },
            constants=matching.constants[side],
            renamed={own: shared for shared, own in matching.outputs.items()} if side else {},
            loading=f"load {letter} on {target}",
            running=f"run {letter}",
            may_decline=is_runtime,
            may_reject=not side and not self._suite.known_targets[target].command,
        )

    def checks(self) -> Iterator[Check]:
        comparison, model = self.comparison, self._files[0].proto
        narrowing = self._signatures.narrowing(self._link, self._suite.probes)
        if narrowing and self._signatures.conflict:
            yield narrowing
            return
        try:
            inputs = PairInputs(comparison, self._pair, model, self._signatures, self.notes)
        except UsageError:
            if narrowing is None:
                raise
            yield narrowing  # which is why the inputs do not fit
            return
        self._first = batch_of("data", inputs.first)
        problems = list(self._check_files())
        if any(check.kind == "model" for check in problems):
            yield from problems
            return
        batches = inputs.batches()
        if (real := next(batches, None)) is None:
            yield from filter(None, (*problems, inputs.refusal(), narrowing))
            return
        data = comparison.check_all(itertools.chain([real], batches))
        others = list(filter(None, (inputs.refusal(), narrowing or self._check_signature())))
        probes = PairProbes(
            comparison, self._a, self._files, self._matching, self._signatures, real
        )
        found = []
        if self._a.result_for(real):
            found = probes.checks(is_generated=self._pair.inputs is None)
        elif data.fails:
            data = data.advised(_A_IS_UNUSABLE)
        self.notes += probes.notes
        if not any(check.fails for check in (data, *found)) and (
            stuck := self._variation.stuck(model)
        ):
            fix = "Give --data with inputs on which it varies."
            found.append(self._variation.verdict(self._link, stuck, fix))
        left_out = [name for name in PROBES if name not in self._suite.probes]
        data = replace(data, coverage=probes.coverage or None, basis={"probes_left_out": left_out})
        yield from comparison.completed([*problems, data, *others, *found])

    def _check_files(self) -> Iterator[Check]:
        """Check and load both files. B is not blamed for what A has too."""
        sides = zip("AB", self._files, strict=True)
        faults = {side: checker_fault(self._link, f.source, f"-{side}") for side, f in sides}
        a, b = (as_file_check(self._link, own, side, f"-{side}") for side, own in faults.items())
        if crash := next((check for check in (a, b) if check and check.kind == "model"), None):
            yield crash.advised(_A_IS_UNUSABLE) if crash is a else crash
            return
        if a:
            same = " So is B." if _complaint(faults["A"]) == _complaint(faults["B"]) else ""
            self.notes.append(f"{a.message.rstrip('.')}.{same}")
            if b and not same:  # the checker stops at the first fault, so A may have this one too
                yield replace(b, status="warn")
        elif b:
            yield b.advised(_SORT_B) if "topologically sorted" in b.finding else b
        if not_loaded := self.comparison.load():
            if not_loaded.fails and self._a.load(f"{self._link.name('model')} 0"):
                is_files_fault = not_loaded.failure == "unsupported" or (
                    a is not None and not_loaded.failure == "error"
                )
                status = "missing" if is_files_fault else not_loaded.status
                not_loaded = replace(not_loaded, status=status).advised(_A_IS_UNUSABLE)
            yield not_loaded

    def _check_signature(self) -> Check | None:
        """Other differences than a narrower input fail only an exact comparison."""
        differences = self._signatures.differences()
        if differences and self.comparison.tolerance.bitwise:
            return self._link.whole("fail", differences[0], "signature", cause="wrong")
        self.notes += differences
        return None

    def explained(self, checks: list[Check]) -> list[Check]:
        failing = [check for check in checks if check.fails_if(self._suite.strict)]
        failing = [check for check in failing if self.comparison.needs_diagnosis(check)]
        if not failing or max(file.size for file in self._files) > _LARGEST_FOR_DIAGNOSIS:
            return checks
        # A pair that agrees does not pay for these imports.
        from onnx_parity.verify.diagnosis.explaining import explain_all
        from onnx_parity.verify.diagnosis.failed_check import FailedCheck

        def failed_check(check: Check) -> FailedCheck | None:
            real = self.comparison.real or self._first
            if check.kind not in ("inputs", "model") or real is None:
                return None
            batch = self.comparison.first_differing.get(check.inputs or "", real)
            return FailedCheck.of(check, self.comparison, real, batch)

        found = {c.id: c for c in explain_all(failing, failed_check, self._suite.explain_seconds)}
        return [found.get(check.id, check) for check in checks]


def _complaint(fault: Failure | None) -> str:
    """Return what `onnx.checker` objects to, without the names that a rewrite may change."""
    reason = fault.reason.partition("==>")[0] if fault else ""
    return re.sub(r"'[^']*'|\"[^\"]*\"|\([^)]*\)|name: \S*", "", reason)


def _classifier_outputs(model: onnx.ModelProto) -> tuple[dict[str, str], list[Any] | None]:
    """Recognise labels and their scores, so that a tie between two classes can be told."""
    classes = next(_class_labels(model), None)
    methods = {
        output.name: method
        for output in model.graph.output
        for word, method in (("label", "predict"), ("probabilit", "predict_proba"))
        if output.name.removeprefix("output_").startswith(word)
    }
    return methods, classes


def _class_labels(model: onnx.ModelProto) -> Iterator[list[Any]]:
    for node in all_nodes(model):
        if "Classifier" in node.op_type:  # its other attributes may hold a whole forest
            labels = [own for own in node.attribute if own.name in _LABEL_KEYS]
            found = attributes_of(onnx.NodeProto(attribute=labels))
            yield from (found[key] for key in _LABEL_KEYS if key in found)
