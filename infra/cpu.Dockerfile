# The CPU worker, and the Prefect and MLflow servers, all on the locked versions.
ARG BASE=python:3.11.13-slim-bookworm
FROM $BASE AS build
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY . .
ENV UV_PROJECT_ENVIRONMENT=/opt/onnx-parity
# For boosted models: --build-arg EXTRAS="--extra xgboost --extra lightgbm --extra catboost"
ARG EXTRAS=
RUN uv sync --frozen --no-dev --no-editable --no-cache --extra postgres $EXTRAS

FROM $BASE
# LightGBM needs it.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists
COPY --from=build /opt/onnx-parity /opt/onnx-parity
RUN useradd --create-home --uid 10001 parity
USER 10001
WORKDIR /home/parity
ENV PATH=/opt/onnx-parity/bin:$PATH PYTHONUNBUFFERED=1
CMD ["onnx-parity", "worker", "--pool", "cpu"]
