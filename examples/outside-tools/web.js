// A command engine: onnxruntime-web on a folder in ONNX's test layout. Usage: web.js MODEL DATA
const fs = require("node:fs");
const ort = require("onnxruntime-web");
const { Tensor } = require("./schema");

const UNSUPPORTED = 77;
const TYPES = {
  1: ["float32", Float32Array],
  2: ["uint8", Uint8Array],
  3: ["int8", Int8Array],
  6: ["int32", Int32Array],
  7: ["int64", BigInt64Array],
  9: ["bool", Uint8Array],
  11: ["float64", Float64Array],
};

function decline(why) {
  console.log(why);
  process.exit(UNSUPPORTED);
}

function read(file) {
  const proto = Tensor.decode(fs.readFileSync(file));
  const [type, Values] = TYPES[proto.dataType] ?? decline(`no element type ${proto.dataType}`);
  const bytes = Uint8Array.from(proto.rawData);
  return new ort.Tensor(type, new Values(bytes.buffer), proto.dims.map(Number));
}

function write(file, { type, dims, data }) {
  const code = Object.keys(TYPES).find((key) => TYPES[key][0] === type) ?? decline(`no ${type}`);
  const rawData = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  fs.writeFileSync(file, Tensor.encode({ dataType: Number(code), dims, rawData }).finish());
}

async function main(model, data) {
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(fs.readFileSync(model));
  const feeds = session.inputNames.map((name, k) => [name, read(`${data}/input_${k}.pb`)]);
  const outputs = await session.run(Object.fromEntries(feeds));
  session.outputNames.forEach((name, k) => write(`${data}/output_${k}.pb`, outputs[name]));
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(String(error));
  process.exit(1);
});
