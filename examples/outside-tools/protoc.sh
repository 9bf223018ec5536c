#!/usr/bin/env bash
# A per-file reserializer: through protoc's text form and back. Usage: protoc.sh INPUT OUTPUT
set -euo pipefail
schema=(--proto_path="$(dirname "$ONNX_PROTO")" "$ONNX_PROTO")
protoc --decode=onnx.ModelProto "${schema[@]}" <"$1" |
  protoc --encode=onnx.ModelProto "${schema[@]}" >"$2"
