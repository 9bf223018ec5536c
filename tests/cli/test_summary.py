"""What `check` and `export` show while they work, and that their summary fits a screen."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import COMMAND

from onnx_parity.cli import main, progress

WIDTH, HEIGHT = 80, 24
CHECK = ("check", "model.joblib", "--data", "rows.csv")


@pytest.fixture(autouse=True)
def wide_model():
    rows = pd.DataFrame(np.random.default_rng(0).normal(1e4, 1, (200, 300)).round(2))
    rows.columns = [f"a_long_column_name_{number}" for number in rows.columns]
    model = make_pipeline(StandardScaler(), RandomForestRegressor(3, random_state=0))
    joblib.dump(model.fit(rows, rows.iloc[:, :3].sum(axis=1) - 3e4), "model.joblib")
    rows.to_csv("rows.csv", index=False)


def on_a_terminal(*words):
    """Return the exit code, what was shown while it worked, and the summary."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", HEIGHT, WIDTH, 0, 0))
    settings = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen([COMMAND, *words], **streams, env=settings | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    text = re.sub(r"\x1b\[[?\d;]*\w", "", shown.decode())
    start = re.search("(Pass|Fail): ", text).start()
    return process.wait(), text[:start], text[start:]


def rows_of(text):
    return sum(-(-len(line) // WIDTH) or 1 for line in text.splitlines())


def test_a_failure_fits_a_screen_with_its_remedy_and_the_page_has_the_rest():
    code, working, summary = on_a_terminal(*CHECK)
    assert re.search(r"(Converting|Running probe \d+ of|Explaining).* \(\d+ s\)", working)
    assert (code, rows_of(summary) < HEIGHT) == (1, True), summary
    assert "a_long_column_name" in Path(re.search(r"The rest is in (\S+)", summary)[1]).read_text()

    code, _, summary = on_a_terminal(*re.search(r"Run: onnx-parity (.*\.onnx)", summary)[1].split())
    assert (code, rows_of(summary) < HEIGHT) == (0, True), summary
    assert ("Wrote exported.onnx" in summary, "Feed it" in summary) == (True, True)


def test_where_no_page_can_be_written_nothing_is_left_out(home):
    home.mkdir()
    (home / "pages").touch()
    _, _, summary = on_a_terminal(*CHECK)
    assert ("The rest is in" in summary, rows_of(summary) > HEIGHT) == (False, True)


def test_a_log_gets_a_line_now_and_then(no_worker, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0.01)
    with progress.showing_progress() as shown:
        shown.say("Loading", lambda: "Reading \x1b[2J")
        while "Reading" not in (err := capsys.readouterr().err):
            time.sleep(0.01)
    assert re.search(r"(?m)^Working: Reading \\x1b\[2J \(\d+ s\)$", err)
    assert main.main(list(CHECK)) == 1
    out, err = capsys.readouterr()
    assert ("Working: " in out, "Working: " in err) == (False, True)
