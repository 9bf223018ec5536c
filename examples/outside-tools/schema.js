// ONNX's protobuf schema, from the file that ONNX_PROTO names.
const protobuf = require("protobufjs");

const root = protobuf.loadSync(process.env.ONNX_PROTO);
exports.Model = root.lookupType("onnx.ModelProto");
exports.Tensor = root.lookupType("onnx.TensorProto");
