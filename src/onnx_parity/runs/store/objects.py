"""Reads and writes the store's objects, and verifies their hashes. See docs/formats.md."""

import gzip
import hashlib
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from onnx_parity.core.errors import AbsentObjectError, CorruptObjectError, UsageError, unknown_name
from onnx_parity.core.results.report import PAGE, Report
from onnx_parity.core.settings import store_location
from onnx_parity.core.storage.backends import check_format, open_backend
from onnx_parity.runs.store.check_file import CheckFile

FORMAT = 1
_DECODER = json.JSONDecoder()
_OPENING = b'{"format":%d,"sha256":"%s","body":'
_ENVELOPE = re.compile(rb'\{"format":(\d+),"sha256":"([0-9a-f]{64})","body":(.*)\}', re.DOTALL)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Store:
    def __init__(self, location: str | None = None) -> None:
        self._backend = open_backend(location or store_location())

    def bundle_url(self, bundle: str) -> str:
        return self._backend.url(f"bundles/{bundle}.zip")

    def put_bundle(self, data: bytes) -> str:
        """Store a bundle under its hash. An intact copy is left alone, a damaged one replaced."""
        bundle = digest(data)
        self._write_if_changed(f"bundles/{bundle}.zip", data)
        return bundle

    def get_bundle(self, bundle: str) -> bytes:
        key = f"bundles/{bundle}.zip"
        data = self._read(key)
        if digest(data) != bundle:
            raise self._corrupt(key)
        return data

    def put_suite(self, suite: dict[str, Any]) -> str:
        data = _seal(suite)
        self._write_if_changed(f"suites/{digest(data)}.json.gz", data)
        return digest(data)

    def get_suite(self, suite: str) -> Any:
        return self._unseal(f"suites/{suite}.json.gz")

    def put_note(self, folder: str, name: str, body: object) -> None:
        """Store a small JSON document under `name`, which can contain any character."""
        self._backend.write(_note_key(folder, name), _seal(body))

    def get_note(self, folder: str, name: str) -> Any:
        return self._unseal(_note_key(folder, name))

    def note_names(self, folder: str) -> list[str]:
        return [unquote(key.removesuffix(".json.gz")) for key in self._backend.children(folder)]

    def put_record(self, run: str, name: str, body: object) -> None:
        self._backend.write(f"runs/{run}/{name}.json.gz", _seal(body))

    def get_record(self, run: str, name: str) -> Any:
        return self._unseal(f"runs/{run}/{name}.json.gz")

    def put_files(self, run: str, folder: str, files: Mapping[str, bytes]) -> str:
        """Keep plain files with a run, for people to open. Return their folder's address."""
        for name, data in files.items():
            self._backend.write(f"runs/{run}/{folder}/{name}", data)
        return self._backend.url(f"runs/{run}/{folder}")

    def put_report(self, run: str, report: Report) -> None:
        with CheckFile(report.checks) as checks:
            self.put_checks(run, report, checks)

    def put_checks(self, run: str, summary: Report, checks: CheckFile) -> None:
        """Store a report without holding it. It is ordinary JSON, with a line for each case."""
        values = summary.to_dict(brief=True)
        # The summary goes first, since a run counts as judged once it has a report.
        self.put_record(run, "summary", values | {"totals": vars(summary.totals)})
        head = json.dumps(values | {"checks": []}, allow_nan=False, separators=(",", ":"))

        def body() -> Iterator[bytes]:
            yield head.removesuffix("]}").encode() + b"\n"
            order = dict.fromkeys([*(case.id for case in summary.cases), *checks.cases])
            for number, line in enumerate(checks.lines(order)):
                yield b"," * bool(number) + line + b"\n"
            yield b"]}"

        hashed, packed = hashlib.sha256(), io.BytesIO()
        for piece in body():
            hashed.update(piece)
        with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=3, mtime=0) as file:
            file.write(_OPENING % (FORMAT, hashed.hexdigest().encode()))
            file.writelines(itertools.chain(body(), [b"}"]))
        self._backend.write(f"runs/{run}/report.json.gz", packed.getvalue())

    def get_summary(self, run: str) -> Report:
        """Return the report with only the checks that need attention. An early run has them all."""
        has_one = self.has_record(run, "summary")
        return Report.from_dict(self.get_record(run, "summary" if has_one else "report"))

    def open_checks(self, run: str) -> CheckFile:
        key, checks = f"runs/{run}/report.json.gz", CheckFile()
        try:
            with gzip.open(io.BytesIO(self._read(key))) as file:
                envelope = _ENVELOPE.fullmatch(file.readline() + b"}")
                if envelope is None or not envelope[3].endswith(b"\n"):  # an early run has one line
                    return CheckFile(self.get_report(run).checks)
                check_format(int(envelope[1]), FORMAT, self._backend.url(key))
                hashed = hashlib.sha256(envelope[3])
                for line in file:
                    hashed.update(line if line.endswith(b"\n") else line[:-1])
                    if line.endswith(b"\n"):
                        own = line.strip(b",\n")
                        checks.put_line(_DECODER.raw_decode(own.decode())[0]["case"], own)
        except (OSError, EOFError, zlib.error, ValueError, LookupError) as error:
            raise self._corrupt(key) from error
        if hashed.hexdigest() != envelope[2].decode():
            raise self._corrupt(key)
        return checks

    def get_report(self, run: str) -> Report:
        """Return the report as it was judged, before it was published."""
        return Report.from_dict(self.get_record(run, "report"))

    def put_publication(
        self,
        run: str,
        mlflow: dict[str, str] | None,
        problem: str | None,
        notes: Sequence[str] = (),
    ) -> None:
        self.put_record(run, "publication", {"mlflow": mlflow, "problem": problem, "notes": notes})

    def get_outcome(self, run: str, *, as_summary: bool = False) -> Report:
        """Return the report with the result of publishing it, which affects the verdict."""
        report = self.get_summary(run) if as_summary else self.get_report(run)
        publication: Any = {
            "mlflow": None,
            "problem": f"Not published. Run `onnx-parity publish {run}`.",
        }
        if self.has_record(run, "publication"):
            publication = self.get_record(run, "publication")
        problems = (*report.problems, *filter(None, [publication["problem"]]))
        alert = self.get_record(run, "alert") if self.has_record(run, "alert") else {}
        notes = (
            *publication.get("notes", ()),
            *report.notes,
            *filter(None, [alert.get("problem")]),
        )
        return replace(report, mlflow=publication["mlflow"], problems=problems, notes=notes)

    def is_published(self, run: str) -> bool:
        return (
            self.has_record(run, "publication")
            and not self.get_record(run, "publication")["problem"]
        )

    def has_record(self, run: str, name: str) -> bool:
        return f"{name}.json.gz" in self._backend.children(f"runs/{run}")

    def runs(self) -> list[str]:
        return self._backend.children("runs")

    def bundles(self) -> list[str]:
        return [name.removesuffix(".zip") for name in self._backend.children("bundles")]

    def remove_run(self, run: str) -> None:
        self._backend.remove_folder(f"runs/{run}")

    def remove_bundles(self, bundles: Iterable[str]) -> None:
        self._backend.remove(*(f"bundles/{bundle}.zip" for bundle in bundles))

    def remove_note(self, folder: str, name: str) -> None:
        self._backend.remove(_note_key(folder, name))

    def page_url(self, run: str) -> str:
        return self._backend.url(f"runs/{run}/{PAGE}")

    def put_page(self, run: str, page: bytes) -> None:
        self._backend.write(f"runs/{run}/{PAGE}", page)

    def find_run(self, run: str | None) -> str:
        """Return `run` if it exists or, without one, the newest run that has a report."""
        runs = self.runs()
        if run is not None and run not in runs:
            raise UsageError(unknown_name("run", run, runs))
        found = run or next((r for r in reversed(runs) if self.has_record(r, "report")), None)
        if found is None:
            raise UsageError("The store has no finished run. Start one with `onnx-parity run`.")
        return found

    def find_suite_run(self, run: str | None) -> str:
        """As `find_run`, for commands that need the run's suite."""
        if not self.has_record(found := self.find_run(run), "plan"):
            raise UsageError(
                f"Run {found} is of a single check, whose report already explains it. Name a "
                "suite's run. To accept a model's failures, list it as a [[model]] in a suite."
            )
        return found

    def _write_if_changed(self, key: str, data: bytes) -> None:
        if self._backend.read(key) != data:
            self._backend.write(key, data)

    def _read(self, key: str) -> bytes:
        data = self._backend.read(key)
        if data is None:
            raise AbsentObjectError(
                f"{self._backend.url(key)} is not in the store. Check ONNX_PARITY_STORE."
            )
        return data

    def _unseal(self, key: str) -> Any:
        try:
            envelope = _ENVELOPE.fullmatch(gzip.decompress(self._read(key)))
        except (OSError, EOFError, zlib.error) as error:
            raise self._corrupt(key) from error
        if envelope is None or digest(envelope[3]) != envelope[2].decode():
            raise self._corrupt(key)
        check_format(int(envelope[1]), FORMAT, self._backend.url(key))
        return json.loads(envelope[3])

    def _corrupt(self, key: str) -> CorruptObjectError:
        return CorruptObjectError(
            f"{self._backend.url(key)} does not match its hash, so it was not used. "
            "Run the suite again to rebuild it."
        )


def key_part(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")


def _note_key(folder: str, name: str) -> str:
    return f"{folder}/{key_part(name)}.json.gz"


def _seal(body: object) -> bytes:
    """Wrap a document with its format and hash. The result is gzipped, ordinary JSON."""
    text = json.dumps(body, allow_nan=False, separators=(",", ":")).encode()
    envelope = _OPENING % (FORMAT, digest(text).encode()) + text + b"}"
    return gzip.compress(envelope, compresslevel=3, mtime=0)
