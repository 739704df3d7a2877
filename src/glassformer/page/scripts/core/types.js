// What Python sends: see explain/page_data.py, explain/answers.py and server/app.py.

/** @typedef {[number, number]} Range Tokens or characters: the first, and one past the last. */
/** @typedef {{shape: number[], data: string}} Packed */
/** @typedef {{shape: number[], values: Float32Array}} Tensor */

/**
 * @typedef {object} Side A row of tokens.
 * @property {string} text
 * @property {number[]} ids
 * @property {string[]} labels
 * @property {Range[]} offsets In code points; [0, 0] for a special token.
 * @property {number[]} starts The tokens at which words begin.
 * @property {number[]} [segments] Of a pair, where the model tells its texts apart.
 */

/** @typedef {"first" | "last" | "itself" | "previous" | "next" | "induction"} Pattern */
/** @typedef {"encoder" | "decoder" | "cross"} AttentionName */
/** @typedef {"encoder" | "decoder"} Stack */

/**
 * @typedef {object} Attention
 * @property {AttentionName} name
 * @property {Stack} stack
 * @property {"self" | "cross"} kind
 * @property {string} queries The name of a side.
 * @property {string} keys
 * @property {boolean} causal
 * @property {number[]} layers Those that the trace has.
 * @property {number} heads
 * @property {number} group Query heads that share a key-value head.
 * @property {number[]} scales
 * @property {(Pattern | null)[][]} patterns [layers][heads]
 * @property {{query: Range, key: Range | null, layer: number, head: number}} start
 */

/**
 * @typedef {object} Spec
 * @property {Stack | "encoder-decoder"} kind
 * @property {"none" | "next-token" | "masked-token" | "sentence-label" | "token-label" | "span"} head
 * @property {"none" | "learned" | "sinusoidal" | "rotary" | "relative"} positions
 * @property {"pre" | "post"} norm_place
 * @property {number} encoder_layers
 * @property {number} decoder_layers
 * @property {number} width
 * @property {number} outputs
 * @property {number} segments
 * @property {boolean} distance_bias
 * @property {boolean} embedding_norm
 * @property {number} rotary_size
 * @property {number} latent_size
 * @property {number} residual_scale
 */

/**
 * @typedef {object} Mixture A layer that has experts.
 * @property {Stack} stack
 * @property {number} layer
 * @property {boolean} kept Whether the trace has its routing.
 * @property {number} experts
 * @property {number} active
 * @property {boolean} shared
 * @property {"softmax" | "sigmoid"} scoring
 * @property {number[] | null} biases
 * @property {number} groups
 * @property {number} active_groups
 * @property {boolean} normalise
 * @property {number} scale
 */

/** @typedef {{token: string, probability: number}} Candidate */
/** @typedef {{text: string, label: string, start: number, end: number, score: number}} Entity */
/** @typedef {{positions: number[], choices: Candidate[][], written: string | null, entities: Entity[] | null}} Answer */
/** @typedef {{ids: number[], chances: number[][], kept: number[][], mass: number[][]}} Sampling */
/** @typedef {{choices: Candidate[], by_layer: Candidate[][], sampling: Sampling | null}} Step */
/** @typedef {{layer: number, head: number, score: number, pattern: Pattern | null}} Rank */
/** @typedef {{text: string, start: number, end: number, value: number}} Attribution */
/** @typedef {{change: number, text: string, attention: AttentionName, layer: number, head: number}} Effect */

/**
 * @typedef {object} Scene
 * @property {string} model
 * @property {Spec} spec
 * @property {Record<string, Side>} sides
 * @property {Attention[]} attentions
 * @property {AttentionName} attention The one to show first.
 * @property {Mixture[]} mixtures
 * @property {Answer} answer
 * @property {"model" | "given" | "steered"} writer Of an encoder-decoder's output. Else "model".
 * @property {number} beams
 * @property {string[]} edited The taps.
 * @property {string[]} unknown
 * @property {number[]} temperatures
 * @property {number[]} topPs
 */

/**
 * @typedef {object} Saved A trace inside the page.
 * @property {Scene} scene
 * @property {Record<string, Packed>} tensors
 * @property {Record<string, Packed>} thumbnails
 * @property {Record<string, Packed[]>} surprise For each query, [layers, heads].
 * @property {Step[]} steps
 */

/**
 * @typedef {object} Source One trace, saved, on the server or in the worker. What it lacks is null.
 * @property {() => Promise<Scene>} scene
 * @property {(name: string, ...index: (number | null)[]) => Promise<Tensor | null>} tensor
 * @property {(attention: Attention) => Promise<Tensor>} thumbnails
 * @property {(attention: Attention, query: Range, key: Range | null) => Promise<Rank[]>} ranking
 * @property {(position: number) => Promise<Step | null>} step
 */

/** @typedef {{name: string, kind: string, tokens: number, ends: number[], pairs: boolean, chineseOnly: boolean, samples?: boolean, examples: {text: string, word: string | null}[]}} Served */
/** @typedef {{models: Served[], limits: Record<string, number>}} Listing */
/** @typedef {{model: string, text: string, written: number[] | null}} Run */

export {};
