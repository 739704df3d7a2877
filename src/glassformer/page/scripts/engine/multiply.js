// Nearly all the time goes into one loop. It is in WebAssembly, whose vectors make it several times as fast as any
// JavaScript. The few instructions are written out here, so that nothing has to be built.
import { dot, Rows } from "./rows.js";

const [ROWS, LANES, FLOAT, PAGE] = [4, 4, 4, 65536]; // the last two in bytes

/** @typedef {{memory: WebAssembly.Memory, run: (...numbers: number[]) => void}} Kernel */
/** @type {WeakMap<ArrayBufferLike, {run: Kernel["run"], memory: Float32Array}>} By the memory that each works in. */
const kernels = new WeakMap();

/**
 * So many numbers, in a kernel's own memory. No side of a matrix there may be longer than `longest`.
 * @type {(count: number, longest: number) => Float32Array}
 */
export function roomForWeights(count, longest) {
  const [kernel, scratch] = [compile(), ROWS * (2 * longest + LANES)];
  if (!kernel) return new Float32Array(count);
  kernel.memory.grow(Math.ceil(((scratch + count) * FLOAT) / PAGE)); // its first page leaves room to read past the end
  const memory = new Float32Array(kernel.memory.buffer);
  kernels.set(memory.buffer, { run: kernel.run, memory });
  return memory.subarray(scratch, scratch + count);
}

/**
 * out = x @ weightᵀ
 * @param {Rows} x [rows, inputs]
 * @param {Rows} weight [outputs, inputs], with no gaps between its rows.
 */
export function multiply(x, weight, out = new Rows(x.count, weight.count)) {
  const [{ count: outputs, size: inputs }, kernel] = [weight, kernels.get(weight.values.buffer)];
  if (!kernel || !x.count || !outputs) {
    for (let row = 0; row < x.count; row++)
      out.row(row).set(Array.from({ length: outputs }, (_, at) => dot(x.row(row), weight.values, at * inputs)));
    return out;
  }

  // The memory begins with four rows of x, padded with zeros to whole vectors, and their results.
  const width = Math.ceil(inputs / LANES) * LANES;
  const results = ROWS * width;
  const memory = kernel.memory.fill(0, 0, results);
  for (let first = 0; first < x.count; first += ROWS) {
    const rows = Math.min(ROWS, x.count - first);
    for (let row = 0; row < rows; row++) memory.set(x.row(first + row), row * width);
    kernel.run(width * FLOAT, weight.values.byteOffset, inputs * FLOAT, outputs, results * FLOAT);
    for (let row = 0; row < rows; row++) {
      const target = out.row(first + row);
      for (let at = 0; at < outputs; at++) target[at] = memory[results + at * ROWS + row];
    }
  }
  return out;
}

/** Gives each output's product with each of the four rows at the start of the memory. */
function instructions() {
  const [rowBytes, weight, weightBytes, outputs, result, at, vector, ...sums] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
  /** @type {(code: number) => (operand: number) => number[]} */
  const taking = (code) => (operand) => [code, operand];
  const [get, set, constant] = [taking(0x20), taking(0x21), taking(0x41)];
  const [add, subtract, times, isBelow, addFloats] = [0x6a, 0x6b, 0x6c, 0x49, 0x92];
  const [load, zeros] = [
    [0xfd, 0x00, 0, 0],
    [0xfd, 0x0c, ...Array(16).fill(0)],
  ];
  const [addLanes, multiplyLanes] = [
    [0xfd, 0xe4, 1],
    [0xfd, 0xe6, 1],
  ];
  const lane = (/** @type {number} */ number) => [0xfd, 0x1f, number];
  const storeFloat = (/** @type {number} */ offset) => [0x38, 0, offset];
  /** @type {(...body: unknown[]) => unknown[]} It goes on for as long as its last value is not 0. */
  const loop = (...body) => [0x03, 0x40, body, 0x0d, 0, 0x0b];

  // biome-ignore format: a line for each statement, whose operands come before their operation
  return loop(
    sums.map((sum) => [zeros, set(sum)]),
    constant(0), set(at),
    loop(
      get(weight), get(at), add, load, set(vector),
      sums.map((sum, row) => [
        constant(row), get(rowBytes), times, get(at), add, load,
        get(vector), multiplyLanes, get(sum), addLanes, set(sum),
      ]),
      get(at), constant(LANES * FLOAT), add, set(at),
      get(at), get(rowBytes), isBelow,
    ),
    sums.map((sum, row) => [
      get(result), [0, 1, 2, 3].map((one) => [get(sum), lane(one)]), addFloats, addFloats, addFloats, storeFloat(row * FLOAT),
    ]),
    get(result), constant(ROWS * FLOAT), add, set(result),
    get(weight), get(weightBytes), add, set(weight),
    get(outputs), constant(1), subtract, set(outputs),
    get(outputs),
  );
}

/**
 * Null in a browser that is too old for it, or where WebAssembly is switched off.
 * @returns {Kernel | null}
 */
function compile() {
  /** @type {(...content: unknown[]) => number[]} With its length before it, in two bytes of seven bits. */
  function sized(...content) {
    const bytes = /** @type {number[]} */ (content.flat(Infinity));
    return [0x80 | (bytes.length % 128), bytes.length >> 7, ...bytes];
  }
  const [integer, vector, name] = [
    0x7f,
    0x7b,
    (/** @type {string} */ text) => sized([...new TextEncoder().encode(text)]),
  ];
  const sections = [
    [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0], // the format, and its version
    [1, sized(1, 0x60, sized(Array(5).fill(integer)), 0)], // one type: five integers in, and nothing out
    [3, sized(1, 0)], // one function of that type
    [5, sized(1, 0, 1)], // one memory, of a page at first
    [7, sized(2, name("run"), 0, 0, name("memory"), 2, 0)], // both are exported
    [10, sized(1, sized(2, 1, integer, 1 + ROWS, vector, instructions(), 0x0b))], // the function's variables and code
  ];
  try {
    return /** @type {any} */ (
      new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.from(sections.flat(2)))).exports
    );
  } catch {
    return null;
  }
}
