# The CPU worker, and the Prefect and MLflow servers, all on the locked versions.
FROM python:3.11.13-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY . .
ENV UV_PROJECT_ENVIRONMENT=/opt/onnx-parity
RUN uv sync --frozen --no-dev --no-editable --no-cache --extra postgres

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/onnx-parity /opt/onnx-parity
RUN useradd --create-home --uid 10001 parity
USER 10001
WORKDIR /home/parity
ENV PATH=/opt/onnx-parity/bin:$PATH PYTHONUNBUFFERED=1
CMD ["onnx-parity", "worker", "--pool", "cpu"]
