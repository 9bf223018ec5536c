"""A verdict holds wherever the same model, or the same file of it, is registered."""

import joblib
import mlflow
import pytest
from registry import DATA, FEW, exported, night, register, ridge, verdict

pytestmark = pytest.mark.usefixtures("workers", "client")
TOO_STRICT = (*DATA, "--atol", 1e-18)


def copied(client, uri, name):
    number = client.copy_model_version(uri, name).version
    client.set_registered_model_alias(name, "champion", number)
    return f"models:/{name}/{number}"


@pytest.mark.parametrize("prod", ["prod", "it's prod"])
def test_a_failure_and_its_clearing_reach_every_copy(name, command, client, prod):
    dev = exported(command, client, name, ridge())
    copies = [copied(client, dev[0], f"{prod}{name}"), copied(client, dev[1], f"{prod}{name}-onnx")]
    every = (*dev, *copies, copied(client, copies[0], f"last{name}"))
    for failing, passing in ((copies, dev), ((dev[0], "m.onnx"), copies)):
        assert command("check", *failing, *TOO_STRICT).code == 1
        assert command("check", *passing, *FEW).code == 0
        assert {(verdict(u), command("gate", u, "m.onnx").code) for u in every} == {("fail", 1)}
        assert command("check", *passing, *DATA).code == 0
        assert {(verdict(u), command("gate", u, "m.onnx").code) for u in every} == {("pass", 0)}


def test_a_copied_file_follows_the_copy_of_its_source(name, command, client):
    source, twin = exported(command, client, name, ridge())
    copied(client, source, f"prod{name}")
    copied(client, twin, f"prod{name}-onnx")
    served = [f"models:/{start}{name}-onnx@champion" for start in ("", "prod")]
    newer = register(name, ridge(9))
    assert [command("gate", uri).code for uri in served] == [1, 0]
    assert night(f"prod{name}").verdict == "pass"
    copied(client, newer, f"prod{name}")
    shut = command("gate", served[1])
    assert (shut.code, f"export models:/prod{name}@champion" in shut.out) == (1, True)
    assert [check.kind for check in night(f"prod{name}").checks if check.fails] == ["stale"]


def test_a_file_belongs_to_a_model_that_is_registered_after_it(name, command, client):
    with mlflow.start_run():
        keys = {"pip_requirements": [], "serialization_format": "cloudpickle"}
        logged = mlflow.sklearn.log_model(ridge(), name="m", **keys).model_uri
    command("export", logged, *DATA, "-o", "m.onnx", "--register", f"{name}-onnx")
    client.set_registered_model_alias(f"{name}-onnx", "champion", "1")
    served = f"models:/{name}-onnx@champion"
    assert command("check", logged, served, *TOO_STRICT).code == 1
    client.set_registered_model_alias(name, "champion", mlflow.register_model(logged, name).version)
    assert command("check", logged, "m.onnx", *FEW).code == 0
    assert command("gate", logged, "m.onnx").code == 1
    assert night(f"{name}-onnx").verdict == "pass"
    assert [command("gate", uri, "m.onnx").code for uri in (logged, served)] == [0, 0]
    register(name, ridge(9))
    assert "is stale" in command("gate", served).out


def test_two_registrations_of_one_file_share_a_failure(name, command):
    joblib.dump(ridge(0.25), "m.joblib")
    for end in "ab":
        command("export", "m.joblib", *DATA, "-o", "m.onnx", "--register", name + end)
    for flags, expected in ((TOO_STRICT, ("fail", 1)), (DATA, ("pass", 0))):
        command("check", "m.joblib", f"models:/{name}a/1", *flags)
        other = f"models:/{name}b/1"
        assert (verdict(other), command("gate", other).code) == expected
