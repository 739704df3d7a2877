/** The server or the worker said no, or did not answer. */
export class Refusal extends Error {
  /** @param {{code: string | null, message?: string, limit?: number, amount?: number}} facts */
  constructor({ code, message, limit = 0, amount = 0 }) {
    super(message);
    this.code = code;
    this.limit = limit;
    this.amount = amount;
  }
}

/** @type {(code: string, amount: number, limit: number) => void} */
export function checkLimit(code, amount, limit) {
  if (amount > limit) throw new Refusal({ code, limit, amount });
}
