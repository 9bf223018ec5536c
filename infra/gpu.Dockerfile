# The GPU worker. CUDA and cuDNN come as wheels; the host gives the driver, through the NVIDIA
# Container Toolkit. onnxruntime is left out because it and onnxruntime-gpu overwrite each other.
ARG BASE=python:3.11.13-slim-bookworm
FROM $BASE AS build
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY . .
ENV UV_PROJECT_ENVIRONMENT=/opt/onnx-parity
RUN uv sync --frozen --no-dev --no-editable --no-cache --group gpu --no-install-package onnxruntime

FROM $BASE
COPY --from=build /opt/onnx-parity /opt/onnx-parity
RUN useradd --create-home --uid 10001 parity
USER 10001
WORKDIR /home/parity
ENV PATH=/opt/onnx-parity/bin:$PATH PYTHONUNBUFFERED=1
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["onnx-parity", "worker", "--pool", "gpu"]
