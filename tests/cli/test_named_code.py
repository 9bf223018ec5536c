"""Users' code on the command line: `FILE.py:NAME`, `MODULE:NAME`, and pickles with `--plugin`."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from support import cli
from written_files import passes, total

from onnx_parity.core.errors import UsageError

MODULE = """
import pickle
from weights import FACTOR

def predict(rows):
    return rows["a"] + FACTOR * rows["b"]

class Model:
    def predict(self, rows):
        return predict(rows)

class Needy(Model):
    def __init__(self, size):
        pass

model = Model()

def make():
    return Model()

if __name__ == "__main__":
    with open("main.pkl", "wb") as file:
        pickle.dump(Model(), file)
"""


@pytest.fixture(autouse=True)
def files(home):
    for folder, factor in ((".", 1), ("right", 1), ("wrong", -1)):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "serve.py").write_text(MODULE)
        Path(folder, "weights.py").write_text(f"FACTOR = {factor}")
    Path("rows.csv").write_text("a,b,note\n1.5,2,x\n-3,0.25,y\n4,8,z\n")
    onnx.save(total(), "model.onnx")
    yield
    for name in ("serve", "weights"):
        sys.modules.pop(name, None)


def test_the_command_checks_a_function_in_a_file():
    outcome = cli("check", "right/serve.py:predict", "model.onnx", "--data", "rows.csv")
    assert (outcome.code, outcome.err) == (0, ""), outcome.out


@pytest.mark.parametrize("place", ["serve.py", "serve", "right/serve.py"])
@pytest.mark.parametrize("name", ["predict", "model", "model.predict", "make", "Model"])
def test_a_name_is_a_function_an_object_or_a_factory(place, name):
    assert passes(f"{place}:{name}")


def test_a_worker_does_not_confuse_modules_of_one_name():
    places = ["serve.py", "wrong/serve.py", "right/serve.py", "wrong/serve.py", "serve"]
    assert [passes(f"{place}:predict") for place in places] == [True, False, True, False, True]


def test_a_pickle_of_a_script_loads_with_that_script_as_a_plugin():
    subprocess.run([sys.executable, "serve.py"], check=True)
    with pytest.raises(UsageError, match="--plugin"):
        passes("main.pkl")
    assert passes("main.pkl", "serve")
    assert passes("main.pkl", "right/serve.py")
    assert not passes("main.pkl", "wrong/serve.py")


@pytest.mark.parametrize(
    ("model", "source", "message"),
    [
        ("serve.py", "", "as in serve.py:predict"),
        ("serve.py:predcit", "", "Did you mean 'predict'"),
        ("serve.py:Needy", "", "a class that takes arguments"),
        ("serve.py:FACTOR", "", "a function of the rows"),
        ("absent.py:predict", "", "absent.py is not a file"),
        ("bad.py:predict", "import sys\nsys.exit()", "exits as it is imported"),
        ("bad.py:predict", "\n1 / 0", r"\(bad.py, line 2\): ZeroDivisionError"),
        ("bad.py:predict", "def predict(:", r"SyntaxError.*bad.py, line 1"),
        ("bad.py:predict", "import not_installed", "Install the module"),
    ],
)
def test_an_error_names_its_cause(model, source, message):
    Path("bad.py").write_text(source)
    with pytest.raises(UsageError, match=message):
        passes(model)
