// Models and traces made to order.

/** @param {number} value */
function varint(value) {
  const bytes = [];
  for (; value > 127; value >>>= 7) bytes.push((value & 127) | 128);
  return Buffer.from([...bytes, value]);
}

/**
 * A protocol buffer's fields, each a number and a value.
 * @param {...[number, number | string | Buffer]} fields
 */
function message(...fields) {
  const encoded = fields.map(([number, value]) => {
    if (typeof value === "number") return Buffer.concat([varint(number << 3), varint(value)]);
    return Buffer.concat([varint((number << 3) | 2), varint(Buffer.byteLength(value)), Buffer.from(value)]);
  });
  return Buffer.concat(encoded);
}

/** @typedef {{ name: string, op: string, inputs: string[] }} Op Its output has its name; the model's input is `x`. */

/**
 * An ONNX model on square matrices of f32.
 * @param {Op[]} ops
 * @param {number | string} side A size, or a symbolic one.
 * @param {string[]} weights Their names.
 */
export function onnx(ops, side = 64, weights = []) {
  const size = message([typeof side === "number" ? 1 : 2, side]);
  const type = message([1, message([1, 1], [2, message([1, size], [1, size])])]);
  const nodes = ops.map(({ name, op, inputs }) =>
    message([
      1,
      Buffer.concat([...inputs.map((input) => message([1, input])), message([2, name], [3, name], [4, op])]),
    ]),
  );
  const stored = weights.map((name) => message([5, message([1, side], [1, side], [2, 1], [8, name])]));
  const ends = message([11, message([1, "x"], [2, type])], [12, message([1, ops[ops.length - 1].name], [2, type])]);
  return message([1, 8], [7, Buffer.concat([...nodes, ...stored, message([2, "model"]), ends])], [8, message([2, 17])]);
}

/**
 * Residual blocks of ten ops with three branches, all of which also read the model's input.
 * @param {number} blocks
 * @param {(block: number, part: string) => string} name
 * @returns {Op[]}
 */
export function tower(blocks, name) {
  return Array.from({ length: blocks }, (_, block) => {
    const at = (/** @type {string} */ part) => name(block, part);
    const input = block === 0 ? "x" : name(block - 1, "out");
    return [
      ...["q", "k", "v"].map((part) => ({ name: at(part), op: "MatMul", inputs: [input, input] })),
      { name: at("score"), op: "MatMul", inputs: [at("q"), at("k")] },
      { name: at("masked"), op: "Add", inputs: [at("score"), "x"] },
      { name: at("soft"), op: "Softmax", inputs: [at("masked")] },
      { name: at("mix"), op: "MatMul", inputs: [at("soft"), at("v")] },
      { name: at("skip"), op: "Add", inputs: [at("mix"), input] },
      { name: at("act"), op: "Relu", inputs: [at("skip")] },
      { name: at("out"), op: "Add", inputs: [at("act"), at("skip")] },
    ];
  }).flat();
}

/**
 * @typedef {object} Launch
 * @property {string} kernel
 * @property {number} [rows] Of an f32 matrix, which is multiplied by one of 64×64.
 * @property {object} [shapes] The op's arguments, in place of those.
 * @property {number} [us] The kernel's time, by default 10.
 */

/**
 * A PyTorch trace of matrix products, each of which launches one kernel.
 * @param {number} launches
 * @param {(launch: number) => Launch} describe
 * @param {string} [device] The GPU's name.
 */
export function trace(launches, describe, device) {
  const events = Array.from({ length: launches }, (_, index) => {
    const { kernel, rows, shapes, us = 10 } = describe(index);
    const [ts, id] = [2 * us * index, index + 1];
    const args = shapes ?? {
      "Input Dims": [
        [rows, 64],
        [64, 64],
      ],
      "Input type": ["float", "float"],
    };
    const host = { ph: "X", pid: 1, tid: 1 };
    return [
      { ...host, cat: "cpu_op", name: "aten::mm", ts, dur: 8, args: { "External id": id, ...args } },
      { ...host, cat: "cuda_runtime", name: "cudaLaunchKernel", ts: ts + 1, dur: 2, args: { correlation: id } },
      {
        ph: "X",
        pid: 0,
        tid: 7,
        cat: "kernel",
        name: kernel,
        ts: ts + 5,
        dur: us,
        args: { correlation: id, device: 0 },
      },
    ];
  });
  return JSON.stringify({
    schemaVersion: 1,
    deviceProperties: device ? [{ id: 0, name: device }] : [],
    traceEvents: events.flat(),
  });
}
