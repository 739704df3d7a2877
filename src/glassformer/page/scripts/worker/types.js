// A model as Python puts it into a page: see explain/page_model.py.

/** @import {Attention, Range, Scene, Served, Stack} from "../core/types.js" */
/** @import {Program} from "../engine/types.js" */

/**
 * @typedef {object} Vocabulary Bytes are strings with a character for each.
 * @property {any} pipeline As in tokenizer.json.
 * @property {[number[], number[]]} frame The tokens before and after every text.
 * @property {[number[], number]} joint The tokens between the texts of a pair, and the second one's segment.
 * @property {string[]} spellings The bytes that each token adds to a text.
 * @property {Record<number, string>} openings Those that differ at its start.
 * @property {Record<number, string>} pieces And those that differ in a label.
 * @property {[string, string][]} tidying Patterns in a written text, and what takes their place.
 * @property {number[]} special
 * @property {number[]} unknown
 * @property {number | null} mask
 */

/**
 * @typedef {object} Writing As in decoding/settings.py.
 * @property {number | null} start An encoder-decoder's first token.
 * @property {number[]} end_tokens
 * @property {number} max_tokens An encoder-decoder's.
 * @property {number | null} min_tokens
 * @property {number} min_length
 * @property {number} beams
 * @property {number} length_penalty
 * @property {boolean | "never"} early_stopping
 */

/**
 * @typedef {object} Head
 * @property {Scene["spec"]["head"]} kind
 * @property {string[]} labels
 * @property {"first" | "last" | null} pooling
 * @property {number | null} padToken
 * @property {string | null} problem
 * @property {boolean} beginsWithB
 */

/**
 * @typedef {object} Card All but the weights.
 * @property {Program} program
 * @property {Record<string, {shape: number[], type: "fp32" | "fp16" | "bf16", start: number}>} tensors With an
 *   adapter's factors, if there is one.
 * @property {Vocabulary} vocabulary
 * @property {number[]} closing Tokens of the frame that a prompt goes without.
 * @property {boolean} chats It has a chat template.
 * @property {[string, string] | null} aroundRequest What that puts before and after a first message.
 * @property {boolean} tellsSegments
 * @property {number | null} endToken
 * @property {Head} head
 * @property {Writing} writing
 * @property {Served} served
 * @property {Record<string, number>} limits
 * @property {number} tokenCost Multiplications.
 * @property {Omit<Scene, "sides" | "attentions" | "attention" | "answer" | "writer" | "unknown">} scene
 * @property {Omit<Attention, "patterns" | "start">[]} attentions
 */

/** @typedef {{text: string, ids: number[], offsets: Range[], segments?: number[]}} Tokens */
/** @typedef {Partial<Record<Stack | "segments", number[]>>} Ids What each stack reads, and a pair's segments. */
/** @typedef {(share: number | null) => void} Progress Null where the end is not known. */

export {};
