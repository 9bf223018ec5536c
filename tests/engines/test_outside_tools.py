"""Other people's reserializers and engines: the real examples, and a faulty one of each kind."""

import os
import shutil
import sys
from pathlib import Path

import onnx
import pytest
from support import ROOT, run, run_steps, suite_file, unusual

from onnx_parity.core.errors import UsageError
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.core.suites.tools import ReserializerSpec
from onnx_parity.transforms.fixtures import staged_fixtures

EXAMPLES = ROOT / "examples/outside-tools"
pytestmark = [pytest.mark.e2e, pytest.mark.usefixtures("workers")]


@pytest.fixture(scope="module", autouse=True)
def environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_PROTO", str(Path(onnx.__file__).with_name("onnx-ml.proto")))
        patch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        yield


@pytest.fixture
def examples(needs):
    needs("protoc")
    needs("node")
    needs("onnxruntime-web", lambda name: (EXAMPLES / "node_modules" / name).exists())
    left_out = shutil.ignore_patterns("node_modules", "kokoro", "fixtures")
    shutil.copytree(EXAMPLES, ".", ignore=left_out, dirs_exist_ok=True)
    Path("node_modules").symlink_to(EXAMPLES / "node_modules")


def spoil(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def subjects(checks, *statuses):
    return {check.link.subject for check in checks if check.status in statuses}


def test_the_real_tools_pass(examples, servers):
    Path("fixtures").mkdir()
    Path("fixtures/forest.onnx").write_text("the tool's own")
    outcome = run("tools.toml")
    assert outcome.code == 0, outcome.out
    passed = {check["reserializer"] or check["target"] for check in outcome.checks("pass")}
    assert passed == {"ort-cpu", "protoc", "protobufjs", "web", "probe"}
    assert outcome.report["support"]["MatMul"]["web"] == {"pass": 1}
    assert {p.name: p.read_text() for p in Path("fixtures").iterdir()} == {
        "forest.onnx": "the tool's own"
    }


def test_a_faulty_variant_of_each_is_caught(examples):
    spoil("protoc.sh", '<"$1" |', """<"$1" | sed -E 's/(floats: [0-9]+\\.[0-9]{3})[0-9]+/\\1/' |""")
    shorten = "for (const a of model.graph.node[0].attribute) a.floats = a.floats.map(Math.round);"
    spoil("roundtrip.js", "  fs.writeFileSync", f"{shorten}\n  fs.writeFileSync")
    spoil("web.js", "  const rawData", "  data.reverse();\n  const rawData")
    spoil("probe.py", "[0].tobytes()", "[0].tobytes(order='F')")
    report = run_steps("tools.toml", "iris")
    assert subjects(report.checks, "fail") == {"protoc", "protobufjs", "web", "probe"}
    assert subjects(report.checks, "error") == set()


def test_a_probe_counts_only_with_proof_of_the_gpu(examples, software_gpu):
    settings = ", ".join(f'{name} = "{value}"' for name, value in software_gpu.items())
    spoil("tools.toml", '{ PROBE_GPU = "1" }', f'{{ PROBE_GPU = "1", {settings} }}')
    spoil("tools.toml", '["web", "probe"]', '["probe-gpu"]')
    spoil("tools.toml", '["protoc", "protobufjs"]', "[]")
    found = {c.case: c for c in run_steps("tools.toml", "MatMul").checks if c.stage == "runtime"}
    assert (found["ops/MatMul/batched"].status, found["ops/MatMul/batched"].device_nodes) == (
        "pass",
        1,
    )

    spoil("tools.toml", 'PROBE_GPU = "1"', 'PROBE_GPU = "0"')
    report = run_steps("tools.toml", "MatMul")
    assert unusual(report) == {"runtime:probe-gpu:data": "skipped"}
    assert (report.verdict, "probe-gpu compared nothing" in report.problems[0]) == (
        "incomplete",
        True,
    )


def script(text):
    return f"command = ['sh', '-c', '''{text} ''', 'sh', "


def only(text, case="ops/Add/both-broadcast"):
    """Return the one check, beside the export's, of a suite with one tool."""
    kind = "targets" if "[target." in text else "reserializers"
    other = "reserializers" if kind == "targets" else "targets"
    report = run_steps(suite_file(f"cases = ['{case}']\n{kind} = ['tool']\n{other} = []\n{text}"))
    [check] = [check for check in report.checks if check.stage != "export"]
    return check


FILE, FOLDER = "[reserializer.tool]\n", "[reserializer.tool]\nper = 'folder'\n"


@pytest.mark.parametrize("kind", [FILE, FOLDER], ids=["file", "folder"])
@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ('cp -r "$1" "$2.x"; rm -rf "$2"; mv "$2.x" "$2"', "pass", ""),
        ("echo first; echo no good >&2; exit 3", "error", "exited with 3: first no good"),
        ("echo bye; kill -SEGV $$", "error", "crashed with SIGSEGV"),
        ("echo waiting; sleep 60 & wait", "error", "timed out after 1 s"),
        ("echo done", "error", "without writing the output"),
        (
            'rm -rf "$2"; cp -r "$1" "$2"; find "$2" -type f -exec truncate -s 9 {} +',
            "fail",
            "invalid",
        ),
    ],
)
def test_each_way_of_failing_has_its_own_message(kind, text, status, said):
    check = only(
        f"{kind}timeout = {1 if 'sleep' in text else 60}\n{script(text)}'{{input}}', '{{output}}']"
    )
    assert (check.status, said in check.message) == (status, True), check.message
    assert bool(check.log) == (status == "error")


def test_an_output_left_by_an_earlier_call_is_stale():
    keys = f"{FOLDER}output_folder = 'out'\noutput_name = '{{stem}}_again.onnx'\n"
    keys += "files = {'a.onnx' = 'ops/Add/both-broadcast'}\n"
    works = keys + script('cp "$1/a.onnx" out/a_again.onnx') + "'{input}']"
    assert [only(works).status for _ in range(2)] == ["pass", "pass"]
    idle = keys + script("chmod -R u+rw out") + "'{input}']"
    assert "a_again.onnx is stale" in only(idle).message


def test_a_tool_that_never_compared_anything_is_no_pass():
    keys = "cases = ['ops/Add/both-broadcast']\ntargets = []\nreserializers = ['tool']\n"
    absent = run_steps(suite_file(f"{keys}{FILE}command = ['./absent', '{{input}}', '{{output}}']"))
    assert (absent.verdict, absent.counts) == ("incomplete", {"pass": 1, "missing": 1})
    accepted = "[[expectation]]\nname = 'a'\nreason = 'b'\n[[expectation.symptom]]\n"
    accepted += "checks = ['*']\nstatus = 'error'\nerror = 'exited'\n"
    broken = run_steps(
        suite_file(f"{keys}{accepted}{FILE}command = ['false', '{{input}}', '{{output}}']")
    )
    assert (broken.verdict, broken.counts) == ("incomplete", {"pass": 1, "known": 1})


def test_fixtures_survive_a_tool_that_removes_them_and_a_run_that_is_killed():
    spec = ReserializerSpec(
        command=["true", "{output}"], per="folder", input_folder="fix", files={"a.onnx": "case"}
    )
    Path("fix").mkdir()
    Path("fix/a.onnx").write_text("theirs")
    with staged_fixtures(spec, {"case": b"ours"}):
        shutil.rmtree("fix")
    assert Path("fix/a.onnx").read_text() == "theirs"

    def killed():
        if not (child := os.fork()):
            with staged_fixtures(spec, {"case": b"ours"}):
                os._exit(0)
        os.waitpid(child, 0)

    killed()
    with staged_fixtures(spec, {}):
        assert Path("fix/a.onnx").read_text() == "theirs"
    killed()
    Path("fix/a.onnx").write_text("newer")
    with pytest.raises(UsageError, match="has changed since"), staged_fixtures(spec, {}):
        pass
    assert Path("fix/a.onnx").read_text() == "newer"


def test_an_engine_must_answer_in_the_declared_type():
    keys = "probes = []\n[target.tool]\nengine = 'backend'\nbackend = 'planted:HalvingBackend'"
    assert only(keys, "sklearn/StandardScaler/f32").differences == ("variable:type",)


def test_a_folder_tool_is_called_once():
    text = script('echo >> calls; cp "$1"/* "$2"') + "'{input}', '{output}']"
    suite = (
        f"cases = ['ops/MatMul/*vector*']\nreserializers = ['tool']\ntargets = []\n{FOLDER}{text}"
    )
    report = run_steps(suite_file(suite), shards=3)
    assert (report.counts, Path("calls").read_text()) == ({"pass": 6}, "\n")


def test_only_a_declared_rewrite_may_change_the_last_digit():
    keys = "probes = []\n[reserializer.tool]\nfunction = 'planted:%s'\nkind = '%s'"
    statuses = [
        only(keys % pair, "sklearn/Ridge/f32").status
        for pair in [
            ("nudge_weight", "lossless"),
            ("nudge_weight", "rewrite"),
            ("change_weight", "rewrite"),
        ]
    ]
    assert statuses == ["fail", "pass", "fail"]


def test_the_built_in_rewrites(needs):
    names = ["ort-optimized", "ort-format", "version-converter", "onnxslim", "onnxscript"]
    cases = ["sklearn/MLPRegressor/f32", "sklearn/CalibratedClassifierCV/binary-method=isotonic"]
    report = run_steps(suite_file(f"cases = {cases}\nreserializers = {names}\ntargets = []"))
    assert subjects(report.checks, "pass") == {"ort-cpu", *names}
    broken = [check for check in report.checks if check.status in ("fail", "error")]
    assert {(check.case, check.reserializer) for check in broken} == {(cases[1], "onnxslim")}
    assert "single-row" not in {check.inputs for check in broken}


PROBE = "[target.tool]\nengine = 'probe'\nunsupported_exit_code = 77\n"
PROBE += "unsupported_pattern = 'no op \\w+'\n"


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ('head -c 7 /dev/zero > "$3"', "error", "wrote 7 bytes for the output output0"),
        ('head -c 288 /dev/zero > "$3"', "fail", "values differ"),
        ("true", "error", "wrote no file"),
        ("exit 77", "skipped", "cannot run"),
        ("echo no op Add; exit 1", "skipped", "no op Add"),
        ("echo no op Add; kill -ABRT $$", "error", "crashed with SIGABRT"),
        ('echo no op Add; echo "thread 1 panicked at a.rs"; exit 101', "error", "a panic"),
        ("echo no op Add; exit 139", "error", "crashed with SIGSEGV"),
    ],
)
def test_what_an_engine_declines_is_skipped_and_a_crash_never(text, status, said):
    check = only(f"{PROBE}{script(text)}'{{model}}', '{{name}}', '{{output}}']")
    assert (check.status, said in check.message) == (status, True), check.message


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ("backend = 'onnxruntime.backend'", "pass"),
        ("backend = 'planted:NegatingBackend'", "fail"),
        ("backend = 'planted:DecliningBackend'", "skipped"),
        ("backend = 'planted:CrashingBackend'", "error"),
        ("backend = 'no_such_module'", "missing"),
        ("backend = 'planted:NegatingBackend'\nsupports = ['Mul', 'ai.onnx.ml.*']", "skipped"),
        ("backend = 'planted:NegatingBackend'\nlacks_types = ['float']", "skipped"),
        ("command = ['./absent', '{folder}']", "missing"),
        ("command = ['true', '{folder}']", "error"),
    ],
)
def test_backends_and_commands(keys, status):
    engine = keys.partition(" ")[0]
    assert only(f"[target.tool]\nengine = '{engine}'\n{keys}").status == status


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{FILE}command = 'tool {{input}} {{output}}'", "list of words"),
        (f"{FILE}command = ['tool', '{{input}}']", "put {output}"),
        (
            f"{FOLDER}command = ['t', '{{input}}', '{{output}}']\nfiles = {{'../a' = 'b'}}",
            "without a folder",
        ),
        (f"{FILE}comand = ['t']", "Did you mean 'command'"),
        ("[target.t]\nengine = 'probe'\ncommand = ['t', '{model}', '{output}']", "put {name}"),
        (
            "[target.t]\nengine = 'command'\ncommand = ['t', '{data}']\ndevice_pattern = 'x'",
            "one group",
        ),
    ],
)
def test_a_bad_table_names_its_fix(text, said):
    with pytest.raises(UsageError) as error:
        load_suite(suite_file(text))
    assert said in str(error.value)
