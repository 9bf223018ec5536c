"""The commands and their flags."""

import argparse
from typing import Any, NoReturn

from onnx_parity.core.errors import UsageError, unknown_name

_EXIT_CODES = "exit codes: 0 pass, 1 fail, 2 bad usage or input, 3 incomplete"

# Each flag once: its name or placeholder, its help, and anything else for `add_argument`.
_MANY: dict[str, Any] = {"action": "append", "default": []}
_SWITCH: dict[str, Any] = {"action": "store_true"}
_ARGUMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "suite": (
        "smoke (the default), nightly, operators, upgrades, or a file",
        {"nargs": "?", "default": "smoke"},
    ),
    "suites": ("default: nightly and upgrades; or TOML files", {"nargs": "*", "metavar": "SUITE"}),
    "run": ("a run's id (default: the newest)", {"nargs": "?"}),
    "what": ("a run's id (default: the newest), or a case or check of that", {"nargs": "?"}),
    "subject": ("a case's or check's id, a bundle's hash or file, or an ONNX file", {}),
    "model": ("a saved model, an MLflow URI or folder, FILE.py:NAME or MODULE:NAME", {}),
    "onnx": ("its export (default: convert it here)", {"nargs": "?"}),
    "uri": ("a registered version: models:/NAME/NUMBER or models:/NAME@ALIAS", {}),
    "file": (
        "the file to release (default: the one that the verdict is about)",
        {"nargs": "?", "metavar": "ONNX"},
    ),
    "a": ("an ONNX file, or a folder of them", {}),
    "b": ("the one to compare with it", {}),
    "-k GLOB": ("only ids that match GLOB, or contain it", {"dest": "patterns", **_MANY}),
    "-o FILE": ("the ONNX file to write", {"dest": "output"}),
    "--serving DIR": ("write the file there, with a schema, examples and Triton's config", {}),
    "--output NAME=METHOD": (
        "what an output stands for, such as decision_function or 'predict_proba[:, 1]'",
        {"dest": "outputs", **_MANY},
    ),
    "--target NAME": ("run on this target, and require it", {"dest": "targets", **_MANY}),
    "--reserializer NAME": (
        "a name, or 'CMD {input} {output}'",
        {"dest": "reserializers", **_MANY},
    ),
    "--data FILE": ("CSV, TSV, JSON, Parquet, .npy or .npz; or a folder or a glob of parts", {}),
    "--data-key KEY": ("where a JSON log's lines have the rows, such as request.features", {}),
    "--columns A,B": ("the file's columns that the model takes, in its order", {}),
    "--decimal MARK": ("the decimal mark, if the file leaves it open", {"choices": [".", ","]}),
    "--encoding NAME": ("the file's encoding (default: detect it)", {}),
    "--shape NAME=1x8": ("a size to generate, or one that B may fix", {"dest": "shapes", **_MANY}),
    "--plugin MODULE": (
        "import it first, for a pickle's classes or converters",
        {"dest": "plugins", **_MANY},
    ),
    "--with REQUIREMENT": (
        "load and convert the model with this release",
        {"dest": "requirements", **_MANY},
    ),
    "--portable": (
        "use only standard operators, for GPUs and other engines; MODEL may be an .onnx file",
        _SWITCH,
    ),
    "--with-std": ("add a regressor's deviation, as the second output `std`", _SWITCH),
    "--trust": ("load a pickle from MLflow or S3, which runs its code", _SWITCH),
    "--skip-probe GLOB": ("leave these probes out", {"dest": "skip_probes", **_MANY}),
    "--atol X": ("the absolute tolerance", {"type": float}),
    "--rtol X": ("the relative tolerance", {"type": float}),
    "--quantile Q": ("the share of elements that must meet the tolerance", {"type": float}),
    "--exact": ("allow no difference at all", _SWITCH),
    "--max-flips FRACTION": (
        "the share of real rows that may differ by a tie or a boundary",
        {"type": float},
    ),
    "--min-agreement SHARE": (
        "for a float16 or quantized B: how much of each output it must keep, such as 0.99",
        {"type": float},
    ),
    "--timeout SECONDS": ("the time limit of each step (default: 600)", {"type": float}),
    "--strict": ("make every warning a failure", _SWITCH),
    "--suite FILE": ("take targets, tolerances and expectations from it", {"dest": "settings"}),
    "--json FILE": ("write every check to FILE", {}),
    "--html FILE": ("write the report as one page", {}),
    "--junit FILE": ("write every check as JUnit XML", {}),
    "--markdown FILE": ("write a summary for a pull request", {}),
    "--baseline RUN": ("compare with this run, and not with the last complete one", {}),
    "--older-than DAYS": ("default: 30", {"type": float, "default": 30.0}),
    "--dry-run": ("say what would go, and remove nothing", _SWITCH),
    "--dump DIR": ("keep every stage's model in DIR", {}),
    "--log": ("record the result in MLflow", _SWITCH),
    "--register NAME": ("on a pass, register the file in MLflow under NAME; implies --log", {}),
    "--max-age DAYS": ("the verdict must be no older (default: any age)", {"type": float}),
    "--allow-relaxed": ("accept a pass with relaxed settings too", _SWITCH),
    "--out DIR": ("write the reproductions here (default: in the home)", {}),
    "--package NAME": ("the package whose releases to try", {"required": True}),
    "--good V": ("a release that works", {"required": True}),
    "--bad V": ("a later one that does not", {"required": True}),
    "--reason TEXT": ("why they fail, for a stranger to follow", {"required": True}),
    "--name NAME": ("a short name for the root cause", {}),
    "--link URL": ("the upstream report", {}),
    "--to FILE": ("default: SUITE.expectations.toml, which the suite reads", {}),
    "--port N": ("default: 5000, or any free port", {"type": int}),
    "--pool NAME": ("cpu, gpu, or a target's own", {"required": True}),
    "--pools FILE": ("a TOML file that names your own work pools (default: as last time)", {}),
    "--limit N": ("shards at once in the cpu pool (default: one per core)", {"type": int}),
    "--model URI": ("check only this version: models:/NAME/NUMBER or models:/NAME@ALIAS", {}),
    "--wait": ("wait, and exit with the verdict", _SWITCH),
}
_READING = "--data --data-key --columns --decimal --encoding"
_FILES = "--json --html --junit --markdown"
_JUDGING = (
    "--target --skip-probe --atol --rtol --quantile --exact --max-flips --strict --timeout "
    f"--suite {_FILES} --dump"
)
_COMMANDS = {
    "run": (
        "Build a suite's models, check them, and log to MLflow.",
        f"suite -k --target --reserializer --strict --baseline {_FILES} --dump",
    ),
    "check": (
        "Check your own estimator against its export.",
        f"model onnx --output {_READING} --plugin --trust --with --reserializer {_JUDGING} --log",
    ),
    "export": (
        "Convert your estimator with repairs, check the file, and write it if it passes.",
        f"model -o --serving --portable --with-std {_READING} --plugin --trust --with "
        f"--reserializer {_JUDGING} --log --register",
    ),
    "compare": (
        "Compare two ONNX models, or two folders.",
        f"a b {_READING} --shape --min-agreement {_JUDGING}",
    ),
    "gate": (
        "Exit with 0 only if MLflow's registry says that this file of a version has passed.",
        "uri file --max-age --allow-relaxed",
    ),
    "explain": (
        "Find the step, node, culprit and smallest input of a run's failures.",
        "what -k --target --out --json",
    ),
    "bisect": (
        "Find the release of a package that brought a failure.",
        f"subject --package --good --bad {_READING} --suite --json",
    ),
    "inspect": ("Describe an ONNX model and, given data, its outputs.", f"model {_READING}"),
    "list": ("Show the cases, targets, reserializers and probes of a suite.", "suite -k"),
    "accept": ("Record a run's failures as expectations.", "run --reason -k --name --link --to"),
    "publish": ("Log a stored run to MLflow. Repeating it adds nothing.", "run"),
    "prune": ("Remove old runs, and the bundles that nothing refers to.", "--older-than --dry-run"),
    "ui": ("Serve MLflow on this machine, and print the link to the runs.", "--port"),
    "deploy": ("Create or update the work pools and deployments in Prefect.", "suites --pools"),
    "worker": ("Take work from a Prefect work pool, until stopped.", "--pool --limit"),
    "trigger": (
        "Start a deployed suite on the workers.",
        f"suite -k --model --target --wait {_FILES}",
    ),
    "doctor": ("Check each service, pool and provider, and say how to fix what is wrong.", ""),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            raise UsageError(unknown_name(action.dest, value, action.choices))


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"onnx-parity {version('onnx-parity')}")
        parser.exit()


def parsers() -> tuple[_Parser, dict[str, _Parser]]:
    """Return the whole parser, and each command's own."""
    about = "Checks that ONNX files compute what their models do."
    parser = _Parser(prog="onnx-parity", description=about, epilog=_EXIT_CODES, allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    spellings = {spelling.split()[0]: spelling for spelling in _ARGUMENTS}
    for name, (summary, flags) in _COMMANDS.items():
        epilog = _EXIT_CODES if _FILES in flags else None
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        for flag in flags.split():
            text, more = _ARGUMENTS[spellings[flag]]
            if more.get("action") != "store_true":
                more = {"metavar": spellings[flag].split()[-1].upper(), **more}
            repeatable = " (repeatable)" if more.get("action") == "append" else ""
            names = [flag, "--output"] if flag == "-o" else [flag]
            command.add_argument(*names, help=text + repeatable, **more)
    return parser, commands.choices
