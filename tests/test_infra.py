import json
import os
import re
import subprocess

from support import ROOT

SECRETS = {"POSTGRES_PASSWORD": "a1", "PREFECT_PASSWORD": "b2", "S3_SECRET_KEY": "c3"}


def compose(program, secrets):
    command = [
        program,
        "-f",
        ROOT / "infra/compose.yaml",
        "--env-file",
        os.devnull,
        "--profile",
        "gpu",
    ]
    command += ["config", "--format", "json"]
    return subprocess.run(
        command, env=os.environ | secrets, capture_output=True, text=True, check=False
    )


def test_the_compose_file_is_valid_and_safe(needs):
    done = compose(needs("docker-compose"), SECRETS)
    assert done.returncode == 0, done.stderr
    config = json.loads(done.stdout)
    services = config["services"]
    assert set(services) == {
        "postgres",
        "s3",
        "bucket",
        "prefect",
        "mlflow",
        "cpu-worker",
        "gpu-worker",
    }
    assert services["gpu-worker"]["profiles"] == ["gpu"]
    assert "c3" in json.dumps(json.loads(config["configs"]["s3"]["content"]))
    for name, service in services.items():
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        assert "healthcheck" in service or name == "bucket"
        if "image" in service:
            assert re.search(r":\d+\.\d+", service["image"])
        else:
            assert service["user"] == "10001"
            assert "USER 10001" in (ROOT / service["build"]["dockerfile"]).read_text()


def test_the_compose_file_has_no_default_secrets(needs):
    for name in SECRETS:
        assert name in compose(needs("docker-compose"), SECRETS | {name: ""}).stderr
