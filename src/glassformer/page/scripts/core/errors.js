/** @import {Listing} from "./types.js" */
/** @import {Strings} from "./strings-en.js" */
import { NotKept } from "./context.js";
import { Refusal } from "./live.js";

/**
 * What went wrong, in the reader's language.
 * @param {Strings} t
 * @param {unknown} error
 * @param {Listing | null} listing
 * @param {string} [model]
 */
export function errorWords(t, error, listing, model) {
  if (error instanceof NotKept) return t.notKept(error.message);
  if (!(error instanceof Refusal)) console.error(error);
  else if (error.code && Object.hasOwn(t.errors, error.code)) {
    const { tokens } = listing?.models.find(({ name }) => name === model) ?? {};
    const limit = error.code === "tokens" ? tokens : listing?.limits[error.code];
    return t.errors[/** @type {keyof typeof t.errors} */ (error.code)](limit ?? 0);
  }
  return `${t.failed} ${error instanceof Error ? error.message : error}`;
}
