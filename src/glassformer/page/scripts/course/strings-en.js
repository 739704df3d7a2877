/** @typedef {typeof courseEn} CourseStrings */
/** @import {OfCount, OfWord} from "../core/strings-en.js" */

export const courseEn = {
  title: "How a Transformer works",
  welcome:
    "A Transformer is the kind of program behind today's chat assistants and translators. Each lesson asks one question about it and takes about five minutes. You need no programming, and no more than adding and multiplying. Many examples are in Chinese; each comes with its meaning.",
  explorer: "Explorer",
  present: "Present",
  presentNote: "Large type. ← and → or a clicker turn the pages, and Esc ends it.",
  endPresenting: "End presenting",
  contents: "All lessons",
  pages: "This lesson's pages",
  /** @type {OfCount} */
  lesson: (number) => `Lesson ${number}`,
  begin: "Begin →",
  previous: "← Previous",
  next: "Next →",
  nextLesson: "Next lesson →",
  finish: "Finish",
  right: "✓ Right.",
  wrong: "✗ No.",

  /** @type {OfWord} */
  live: (model) => `The model “${model}” is running live.`,
  /** @type {OfWord} */
  recorded: (model) => `Recorded output of the model “${model}”.`,
  onlyExamples: "This model is too large to run here, so only the examples were recorded.",
  /** @type {OfWord} */
  notRecorded: (model) => `This figure has no recording. Run: glassformer serve -m ${model}`,

  /** @type {(token: string, id: number) => string} */
  tokenTitle: (token, id) => `“${token}” is token number ${id}`,
  /** @type {OfCount} */
  vectorNote: (size) => `Its vector has ${size} numbers, each drawn as a bar. Click it to see them all.`,
  /** @type {OfWord} */
  nearestTitle: (token) => `The vectors most like that of “${token}”`,
  nearestNote: "1 would mean just alike, and 0 unrelated.",

  dotTitle: "Two vectors of two numbers",
  dragNote: "Drag an arrow's tip, or type its numbers.",
  asker: "Who asks",
  typeScores: "Type the scores",
  scale: "Scaling",
  mask: "Mask",
  secondHead: "A second head",
  scaledNote:
    "Scaling divides each score by the square root of a vector's size, so that long vectors give no extreme weights.",
  maskedNote: "The mask hides the words after the one that asks: their exp is 0.",
  /** @type {OfWord} */
  nothingMasked: (word) => `The mask hides the words after the one that asks, and none here comes after “${word}”.`,
  headsNote: "Each head has queries, keys and values of its own.",
  /** @type {OfWord} */
  queryOf: (word) => `Query q of “${word}”`,
  score: "Score",
  value: "Value",
  gathered: "result",
  joined: "Both heads' results, joined:",
  matching: "Query and keys: drag a tip",
  weighing: "Weights",
  gathering: "Values and the result",

  orderTitle: "What the model makes of each sentence",
  orderNote: "The mean of its tokens' vectors after the last layer. All three are drawn to one scale.",
  useCode: "Use the position code",
  difference: "difference",
  gap: "The difference's length, as a share of the first vector's:",
  position: "Position",
  signs: "A row for each position. Purple is above zero, and grey below.",
  codes: { sinusoidal: "Sinusoidal", learned: "Learned", relative: "Relative", rotary: "Rotary" },
  codeNotes: {
    sinusoidal: "Fixed waves, fast and slow.",
    learned: "Numbers found by training.",
    relative: "A column for each key: what one head adds to its score.",
    rotary: "How far six pairs of numbers are turned.",
  },

  go: "Start",
  tokens: "Tokens",
  serial: "RNN",
  serialNote: "Each token waits for the note from the one before.",
  parallel: "Transformer",
  parallelNote: "No token waits for another.",
  /** @type {OfCount} */
  stepsSoFar: (steps) => `Steps so far: ${steps}`,
  /** @type {OfCount} */
  stepsNeeded: (steps) => `Done in ${steps} ${steps === 1 ? "step" : "steps"} for each layer`,

  numbers: "The numbers",
  samples: "What they wrote",
  /** @type {OfWord} */
  guessing: (score) => `Guessing gets ${score}.`,
  /** @type {(device: string, threads: number) => string} */
  measured: (device, threads) =>
    `Recorded on ${device === "cpu" ? `${threads} processor cores` : "a graphics card"}. A range or a band, where there is one, spans repeated runs. To measure again:`,

  /** @type {OfWord} */
  removalTitle: (word) => `The heaviest links from “${word}”`,
  removalNote: "Each is cut alone. The change is the share of the probability that moves to other answers.",
  looksAt: "Looks at",
  change: "Change",

  cacheNote: "The dashed outline is the room that a token would take if each head kept its own k and v.",
  withCache: "With a cache",
  withoutCache: "With no cache",
  reworkNote: "A row for each step. A filled token is computed; an outlined one is read from the cache.",
  /** @type {OfCount} */
  computed: (count) => `Tokens computed: ${count}`,
  /** @type {OfCount} */
  wholeCache: (heads) => `${heads} heads, each with its own k and v`,
  /** @type {(heads: number, shared: number) => string} */
  sharedCache: (heads, shared) => `${heads} heads share ${shared} of each`,
  /** @type {OfCount} */
  latentCache: (heads) => `${heads} heads, and one latent c`,
  /** @type {(kept: number, whole: number, layers: number) => string} */
  keeps: (kept, whole, layers) =>
    `${kept} numbers a token${kept < whole ? `, not ${whole.toLocaleString("en")},` : ""} in each of ${layers} layers.`,

  form: "Form",
  /** @type {(lines: number, length: number) => string} */
  formName: (lines, length) => `${lines} lines of ${length}`,
  request: "Request",
  writeAgain: "Write again",
  /** @type {(met: number, tries: number) => string} */
  triesMet: (met, tries) => `${met} of ${tries} pass`,
  /** @type {(number: number, isMet: boolean) => string} */
  tryName: (number, isMet) => `Try ${number} ${isMet ? "passes" : "fails"}`,
  /** @type {OfWord} */
  holds: (text) => `holds ${text}`,
  wroteNothing: "It wrote nothing more.",

  paste: "Paste a text to learn",
  train: "Train",
  recordedRun: "A recorded run on the text of this course. Press Train to make your own.",
  recordedRunOffline: "A recorded run on the text of this course. To train your own, run “glassformer serve”.",
  training: "Training on your text, for a minute…",
  trained: "Your run has ended. Drag the slider to go through it again.",
  stopped: "Your run was stopped. Drag the slider to go through it again.",
  interrupted: "Your run was cut off. This is as far as it came.",
  moment: "From start to end",
  /** @type {OfCount} */
  writesAfter: (steps) => `What it writes after ${steps.toLocaleString("en")} steps`,
  loss: "Loss",
  /** @type {(seen: string, unseen: string) => string} */
  lossNote: (seen, unseen) => `Now ${seen} on the text it trains on, and ${unseen} on text kept back.`,
  seen: "trained on",
  unseen: "kept back",
  steps: "Steps",
  attentionNote: "A row for each token that asks. A darker cell is a greater weight.",
};
