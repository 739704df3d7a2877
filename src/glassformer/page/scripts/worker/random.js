// The numbers of NumPy's default_rng(seed).random(), so that a seed writes the same text here as in Python.

const MULTIPLIER = 0x2360ed051fc65da44385df649fccf645n;

/** @param {number} value */
function folded(value) {
  return (value ^ (value >>> 16)) >>> 0;
}

/** @type {(constant: number, factor: number) => (value: number) => number} Its constant moves on with each call. */
function hasher(constant, factor) {
  return (value) => {
    const mixed = value ^ constant;
    constant = Math.imul(constant, factor);
    return folded(Math.imul(mixed, constant));
  };
}

/**
 * SeedSequence: two numbers of 128 bits, from a seed of 32.
 * @param {number} seed
 */
function spread(seed) {
  const [hashIn, hashOut] = [hasher(0x43b0d7e5, 0x931e8875), hasher(0x8b51f9dd, 0x58f38ded)];
  const pool = [seed, 0, 0, 0].map(hashIn);
  for (const from of pool.keys())
    for (const to of pool.keys())
      if (to !== from) pool[to] = folded(Math.imul(0xca01f9dd, pool[to]) - Math.imul(0x4973f715, hashIn(pool[from])));
  return [pool, pool].map((words) => {
    const [a, b, c, d] = words.map(hashOut).map(BigInt);
    return (b << 96n) | (a << 64n) | (d << 32n) | c;
  });
}

/**
 * PCG64. Each call gives a number from 0 up to 1.
 * @param {number} seed
 */
export function seeded(seed) {
  const [start, stream] = spread(seed);
  const increment = 2n * stream + 1n;
  let state = (increment + start) * MULTIPLIER + increment;
  return () => {
    state = BigInt.asUintN(128, state * MULTIPLIER + increment);
    const [bits, turn] = [BigInt.asUintN(64, state ^ (state >> 64n)), state >> 122n];
    return Number(BigInt.asUintN(64, (bits >> turn) | (bits << (64n - turn))) >> 11n) / 2 ** 53;
  };
}
