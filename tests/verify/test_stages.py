"""Each stage catches what it is there for, and one fault fails one link."""

import sys
from pathlib import Path

import pytest
from support import plan, run_steps, suite_file, unusual

from onnx_parity.core.storage.bundle import unpack
from onnx_parity.runs.execution.shards import do_shard, read_shard
from onnx_parity.runs.judging.judge import judge_run
from onnx_parity.runs.store.objects import Store

pytestmark = pytest.mark.usefixtures("workers")


def planted(case="healthy", targets='["reference"]', reserializers='["json"]', more=""):
    return suite_file(f"""
        catalogues = ["planted:cases"]
        cases = ["planted/{case}"]
        targets = {targets}
        reserializers = {reserializers}
        probes = ["single-row"]
        {more}
    """)


def with_engine(engine, case="healthy", more=""):
    table = f'{more}\n[target.odd]\nengine = "planted:{engine}"'
    return run_steps(planted(case, '["odd", "reference"]', more=table))


def test_a_healthy_case_passes_every_link():
    report = run_steps(planted())
    assert (report.verdict, report.counts) == ("pass", {"pass": 6})


def test_a_changed_weight_fails_the_export_alone():
    report = run_steps(planted("changed-weight"))
    assert unusual(report) == {"export:ort-cpu:data": "fail", "export:ort-cpu:single-row": "fail"}
    assert {check.cause for check in report.checks if check.status == "fail"} == {"wrong"}


@pytest.mark.parametrize(
    ("case", "found"),
    [
        ("renamed-output", {"export:ort-cpu:graph": "fail"}),
        ("dropped-output", {"export:ort-cpu:outputs": "fail"}),
        ("added-output", {"export:ort-cpu:unmatched-outputs": "skipped"}),
        (
            "invalid",
            {
                "export:ort-cpu:file": "fail",
                "reserialize:json:model": "skipped",
                "runtime:reference:model": "skipped",
            },
        ),
    ],
)
def test_outputs_and_validity_are_checked(case, found):
    assert unusual(run_steps(planted(case))) == found


@pytest.mark.parametrize(
    ("case", "text"),
    [
        ("crash-in-training", "Could not train the estimator: crashed with SIGSEGV"),
        ("crash-in-conversion", "Could not convert the estimator: crashed with SIGSEGV"),
        ("hang-in-conversion", "Could not convert the estimator: timed out after 10 s"),
    ],
)
def test_a_native_fault_in_a_build_is_one_error(case, text):
    report = run_steps(planted(f"{{{case},healthy}}", more="timeout = 10"))
    assert report.counts == {"pass": 6, "error": 1, "skipped": 2}
    assert next(c for c in report.checks if c.status == "error").message.startswith(text)


@pytest.mark.parametrize("engine", ["crashes_on_one_row", "hangs_on_one_row"])
def test_a_native_fault_in_inference_is_one_error(engine):
    report = with_engine(engine, more="timeout = 10")
    assert unusual(report) == {"runtime:odd:single-row": "error"}
    assert report.counts["pass"] == 7


@pytest.mark.parametrize(
    ("engine", "failing"),
    [("scales_outputs", 2), ("returns_one_row", 1), ("returns_nothing", 2)],
)
def test_a_wrong_engine_fails_the_runtime_stage(engine, failing):
    found = unusual(with_engine(engine))
    assert found["runtime:odd:data"] == "fail"
    assert len(found) == failing


def test_a_target_that_agrees_with_the_oracle_is_not_blamed():
    report = run_steps(planted(more='[target.ort-cpu]\nengine = "planted:scales_outputs"'))
    assert set(unusual(report)) == {"export:ort-cpu:data", "export:ort-cpu:single-row"}
    assert "agrees with the oracle" in report.checks[-1].message


def test_a_baseline_that_fails_only_later_is_an_error_and_not_a_skip():
    table = f'[target.ort-cpu]\nengine = "planted:works_once"\ndescription = "{Path.cwd()}/loaded"'
    report = run_steps(planted(more=table))
    assert unusual(report) == {
        "reserialize:json:model": "error",
        "runtime:reference:model": "error",
    }


@pytest.mark.parametrize(
    ("tolerance", "verdict"),
    [
        ("rtol = 2e-3", "pass"),
        ("rtol = 5e-4", "fail"),
        ('rtol = 2e-3\ntarget = "odd"\noutput = "variable"\ncase = "planted/*"', "pass"),
        ('rtol = 2e-3\ntarget = "reference"', "fail"),
        ('rtol = 2e-3\noutput = "label"', "fail"),
        ('rtol = 2e-3\ncase = "sklearn/*"', "fail"),
    ],
)
def test_a_tolerance_applies_where_it_says(tolerance, verdict):
    assert with_engine("scales_outputs", more=f"[[tolerance]]\n{tolerance}").verdict == verdict


def test_a_tolerance_for_a_mistyped_output_forbids_a_pass():
    suite = planted(more='[tolerance]\noutput = "varaible"\nexact = true')
    report = run_steps(suite)
    assert (report.verdict, "Did you mean 'variable'?" in report.problems[0]) == (
        "incomplete",
        True,
    )
    assert run_steps(suite, "healthy").verdict == "pass"  # -k may have left its model out


@pytest.mark.parametrize("tolerance", ["exact = true", "atol = 1e-12"])
def test_rounding_does_not_excuse_a_tolerance_that_the_user_set(tolerance):
    assert run_steps(planted("long-sum")).verdict == "pass"
    report = run_steps(planted("long-sum", more=f"[tolerance]\n{tolerance}"))
    assert unusual(report)["export:ort-cpu:data"] == "fail"


@pytest.mark.parametrize(
    ("function", "found"),
    [
        ("round_floats", {"data": "fail"}),
        ("rename_output", {"signature": "fail"}),
        ("fix_batch_size", {"signature": "fail"}),
        ("unsort_nodes", {"file": "fail"}),
        ("segfault", {"model": "error"}),
    ],
)
def test_a_faulty_reserializer_fails_whatever_the_tolerance(function, found):
    suite = planted(reserializers=f'["planted:{function}", "json"]', more="[tolerance]\natol = 9")
    statuses = unusual(run_steps(suite))
    assert all(name.startswith(f"reserialize:planted:{function}:") for name in statuses)
    assert found.items() <= {k.rpartition(":")[2]: v for k, v in statuses.items()}.items()


@pytest.mark.parametrize(
    ("code", "status", "text"),
    [
        ("shutil.copy(*sys.argv[1:])", "pass", ""),
        ("sys.exit('no good: ' + os.environ['MY_TOKEN'])", "error", "exited with 1: no good: ***"),
        ("pass", "error", "without writing the output file"),
        ("open(sys.argv[2], 'w').write('junk')", "fail", "The rewritten file is invalid"),
        ("open(sys.argv[2], 'w')", "fail", "The rewritten file is invalid"),
    ],
)
def test_a_command_as_reserializer(code, status, text, tmp_path):
    script = tmp_path / "my tool; false.py"
    script.write_text(f"import os, shutil, sys\nos.environ['MY_TOKEN'] = 'dummy-secret'\n{code}")
    report = run_steps(
        planted(reserializers=f'''["{sys.executable} '{script}' {{input}} {{output}}"]''')
    )
    check = next(check for check in report.checks if check.stage == "reserialize")
    assert check.status == status
    assert text in check.message


def test_a_lost_shard_is_missing():
    run_id, shards = plan(planted())
    do_shard(run_id, shards[0])
    judge_run(run_id, {shards[1]: "The worker vanished."})
    report = Store().get_report(run_id)
    assert (report.verdict, report.counts) == ("incomplete", {"pass": 2, "missing": 2})
    assert "The worker vanished." in report.checks[-1].message


def test_an_estimator_without_a_case_is_missing():
    assert run_steps(planted("{no-case,healthy}")).verdict == "incomplete"


def test_a_corrupt_bundle_is_never_used_and_the_next_run_mends_it():
    run_id, (build, run) = plan(planted())
    do_shard(run_id, build)
    path = Path(
        Store().bundle_url(read_shard(Store(), run_id, build).cases["planted/healthy"].bundle)
    )
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    do_shard(run_id, run)
    judge_run(run_id, {})
    assert Store().get_report(run_id).counts == {"pass": 2, "missing": 2}
    assert run_steps(planted()).verdict == "pass"


def test_external_data_really_writes_a_data_file():
    report = run_steps("smoke", "MLPRegressor")
    form = unpack(Store().get_bundle(report.cases[0].bundle)).rewritten["external-data"]
    assert len(form.files["model.data"]) > 4 * 10 * 16
    by_name = {check.reserializer: check for check in report.checks}
    assert (by_name["external-data"].bytes_changed, by_name["json"].bytes_changed) == (True, False)
    assert not by_name["external-data"].structure_changed
    assert report.verdict == "pass"
