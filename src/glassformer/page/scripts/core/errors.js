/** @import {Strings} from "./strings-en.js" */
import { NotKept } from "./context.js";
import { Refusal } from "./refusal.js";

/**
 * What went wrong, in the reader's language.
 * @param {Strings} t
 * @param {unknown} error
 */
export function errorWords(t, error) {
  if (error instanceof NotKept) return t.notKept(error.message);
  if (!(error instanceof Refusal)) console.error(error);
  else if (error.code && Object.hasOwn(t.errors, error.code))
    return t.errors[/** @type {keyof typeof t.errors} */ (error.code)](error.limit, error.amount);
  return `${t.failed} ${error instanceof Error ? error.message : error}`;
}

/**
 * Whether trying again may help.
 * @param {unknown} error
 */
export function mayPass(error) {
  return error instanceof Refusal && ["queue", "unreachable", "missingPart"].includes(String(error.code));
}
