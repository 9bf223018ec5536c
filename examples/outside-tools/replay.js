// Replays the examples of `onnx-parity export --serving DIR`, with only that folder's files.
// Usage: replay.js DIR
const fs = require("node:fs");
const ort = require("onnxruntime-web");

// JSON has NaN, infinity and large integers as strings, which `Number` and `BigInt` read.
const TYPES = {
  FP32: ["float32", (data) => Float32Array.from(data, Number)],
  FP64: ["float64", (data) => Float64Array.from(data, Number)],
  INT32: ["int32", (data) => Int32Array.from(data)],
  INT64: ["int64", (data) => BigInt64Array.from(data, BigInt)],
  BOOL: ["bool", (data) => Uint8Array.from(data, Number)],
  BYTES: ["string", (data) => data],
};

function tensorOf({ datatype, shape, data }) {
  const [type, values] = TYPES[datatype];
  return new ort.Tensor(type, values(data), shape);
}

function agrees(expected, actual) {
  const { type, dims, data } = tensorOf(expected);
  const isNear = (value, n) => Object.is(value, actual.data[n]) || Math.abs(value - actual.data[n]) <= expected.tolerance[n];
  const isEqual = (value, n) => value === actual.data[n];
  return type === actual.type && String(dims) === String(actual.dims) && data.every(expected.tolerance ? isNear : isEqual);
}

async function main(folder) {
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "fatal";
  const session = await ort.InferenceSession.create(fs.readFileSync(`${folder}/1/model.onnx`), { logSeverityLevel: 4 });
  const { examples } = JSON.parse(fs.readFileSync(`${folder}/examples.json`, "utf8"));
  let wrong = 0;
  for (const { name, inputs, outputs, stops } of examples) {
    const feeds = Object.fromEntries(inputs.map((input) => [input.name, tensorOf(input)]));
    const answers = await session.run(feeds).catch(() => null);
    const isRight = stops ? answers === null : answers !== null && outputs.every((output) => agrees(output, answers[output.name]));
    if (!isRight) console.log(`WRONG  ${name}`);
    wrong += !isRight;
  }
  console.log(`${examples.length - wrong} of ${examples.length} examples agree.`);
  process.exitCode = wrong || !examples.length ? 1 : 0;
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(String(error));
  process.exit(1);
});
