// A per-folder reserializer, shaped like a library's own test: it reads fixed file names from
// fixtures/, and writes what protobufjs makes of them to the folder in ROUNDTRIP_OUT.
const fs = require("node:fs");
const path = require("node:path");
const { Model } = require("./schema");

for (const name of ["scaler.onnx", "forest.onnx"]) {
  const model = Model.decode(fs.readFileSync(path.join("fixtures", name)));
  fs.writeFileSync(path.join(process.env.ROUNDTRIP_OUT, name), Model.encode(model).finish());
}
