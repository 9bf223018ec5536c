# The fleet on one machine. docs/fleet.md says how to start it; infra/stack.py is the same without Docker.
name: onnx-parity

x-quiet: &quiet
  DO_NOT_TRACK: "true"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: onnx-parity-key
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in infra/.env}
  AWS_DEFAULT_REGION: us-east-1

x-client: &client
  <<: *s3
  ONNX_PARITY_STORE: s3://onnx-parity/store
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_UI_URL: http://127.0.0.1:4200
  PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set it in infra/.env}
  MLFLOW_TRACKING_URI: http://mlflow:5000
  ONNX_PARITY_MLFLOW_URL: http://127.0.0.1:5000
  ONNX_PARITY_WEBHOOK: ${ONNX_PARITY_WEBHOOK:-}
  ONNX_PARITY_SHARE_VALUES: ${ONNX_PARITY_SHARE_VALUES:-}

x-ours: &ours
  build: { context: .., dockerfile: infra/cpu.Dockerfile }
  user: "10001"
  init: true
  restart: unless-stopped

x-often: &often
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 90s

x-worker: &worker
  <<: *ours
  environment: *client
  depends_on:
    prefect: { condition: service_healthy }
    bucket: { condition: service_completed_successfully }
  healthcheck:
    <<: *often
    # The worker touches this file each time that it has polled the server.
    test: [CMD-SHELL, "find .onnx-parity/worker-alive -mmin -2 | grep -q ."]

services:
  postgres:
    image: postgres:17.6-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: parity
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
      POSTGRES_DB: prefect
    configs:
      - { source: databases, target: /docker-entrypoint-initdb.d/databases.sql }
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *often
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, parity, -d, mlflow]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for credentials, so the others stay on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -master.volumeSizeLimitMB=256 -volume.max=0 -filer -s3 -s3.ip.bind=0.0.0.0
      -s3.port.iceberg=0 -s3.config=/etc/s3.json
    configs:
      - { source: s3, target: /etc/s3.json }
    ports: ["127.0.0.1:8333:8333"]
    volumes: [s3:/data]
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  bucket:
    <<: *ours
    restart: on-failure
    environment: *s3
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if "onnx-parity" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="onnx-parity")
    depends_on:
      s3: { condition: service_healthy }

  prefect:
    <<: *ours
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      <<: *quiet
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://parity:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_UI_STATIC_DIRECTORY: /home/parity/ui
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]

  mlflow:
    <<: *ours
    # Without --allowed-hosts the name `mlflow` gets 403, while the health check passes.
    # The UI's own searches get 403 unless its address in the browser is among the origins.
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 1
      --artifacts-destination s3://onnx-parity/mlflow
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000,${MLFLOW_HOST:-mlflow:5000}
      --cors-allowed-origins http://${MLFLOW_HOST:-mlflow:5000},https://${MLFLOW_HOST:-mlflow:5000}
    environment:
      <<: [*quiet, *s3]
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://parity:${POSTGRES_PASSWORD}@postgres/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: { condition: service_healthy }
      bucket: { condition: service_completed_successfully }
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  cpu-worker:
    <<: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: { context: .., dockerfile: infra/gpu.Dockerfile }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

configs:
  databases:
    content: CREATE DATABASE mlflow;
  s3:
    content: >-
      {"identities": [{"name": "onnx-parity", "actions": ["Admin", "Read", "Write", "List"],
      "credentials": [{"accessKey": "onnx-parity-key", "secretKey": "${S3_SECRET_KEY}"}]}]}

volumes:
  postgres:
  s3:
