/** @typedef {typeof en} Strings */
/** @typedef {(word: string) => string} OfWord */
/** @typedef {(count: number) => string} OfCount */

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const en = {
  code: "en",
  otherLanguage: "中文",
  motto: "A Transformer you can see through",
  theme: "Light or dark",
  lessons: "Lessons",
  model: "Model",
  kinds: { encoder: "encoder", decoder: "decoder", "encoder-decoder": "encoder-decoder" },
  typeText: "Type a text",
  run: "Run",
  notRun: "not run yet",
  addSecond: "Add a second text",
  dropSecond: "One text only",
  typeSecond: "The second text, such as a passage",
  tryOne: "Try",
  working: "Working…",
  help: "Layers and heads count from 0. ␣ is a space in a token; “苹 1/3” and <0xE8> are bytes of a character. Shift-click joins words into one. Each vector's bars have their own scale, and the few tallest are cut.",
  viewsLabel: "Views",
  views: {
    answer: "Answer",
    attention: "Attention",
    heads: "All heads",
    arithmetic: "Arithmetic",
    experts: "Experts",
    flow: "The way through",
    whatIf: "What if",
    compare: "Compare",
  },

  from: "From",
  writing: "Writing",
  to: "To",
  token: "Token",
  attention: "Attention",
  attentions: { encoder: "Encoder", decoder: "Decoder", cross: "Cross" },
  layer: "Layer",
  head: "Head",
  wholeWords: "Whole words",
  specialTokens: "Special tokens",
  /** @type {(layer: number, head: number) => string} */
  headName: (layer, head) => `Layer ${layer}, head ${head}`,
  /** @type {OfCount} */
  layerName: (layer) => `Layer ${layer}`,
  query: "Query",
  key: "Key",
  weight: "Weight",
  keyAndWeight: "Key and weight",
  masked: "masked",
  /** @type {OfCount} */
  others: (count) => counted(count, "other"),
  /** @type {OfCount} */
  showNumbers: (count) => `Show all ${count} numbers`,

  answerTitles: {
    none: "No answer",
    "masked-token": "What goes in the blank",
    "sentence-label": "The text's label",
    "token-label": "The names in the text",
    span: "The answer in the passage",
  },
  noAnswer: "This model has no output layer: it gives a vector for each token. “The way through” shows them.",
  noBlank: "This text has no blank. Write [MASK] in place of a token, and the model will guess it.",
  editedAnswer: "Edited model's answer",
  writers: { given: "Given output", steered: "With your choice" },
  writerNotes: {
    given: "The decoder was given this output to read. The model did not write it.",
    steered: "You chose a token of this output, and the model wrote on from there.",
  },
  ownAnswer: "Back to its own answer",
  /** @type {OfWord} */
  edited: (taps) => `This run was edited at ${taps}, so its numbers are not those of the model as it is.`,
  noEntities: "No names found",
  /** @type {OfCount} */
  blank: (number) => `Blank ${number}`,
  /** @type {OfWord} */
  hideWord: (word) => `Hide “${word}”`,
  /** @type {OfWord} */
  atToken: (token) => `At “${token}”`,
  atTokenNotes: {
    "masked-token": "The model gives a probability to every token that might stand here, even where it can see one.",
    "token-label": "Each token gets a probability for every tag. B begins a name, I continues it, and O is outside.",
    span: "Each token gets a probability of being the answer's start, and of being its end.",
  },
  hasRead: "Read up to",
  back: "← Back",
  forward: "Next step →",
  writeLikeliest: "Write the likeliest →",
  drawOne: "Draw one by chance",
  startAgain: "Start again",
  hasEnded: "The model has ended its text.",
  /** @type {OfWord} */
  after: (token) => `What follows “${token}”?`,
  clickToWrite: "Each token's probability. Click one to write it.",
  clickToSteer: "Each token's probability. Click one, and the model writes on from it.",
  taken: "follows",
  /** @type {OfWord} */
  notLikeliest: (token) => `The text goes on with “${token}”, which is not the likeliest here.`,
  /** @type {OfCount} */
  beamsNote: (beams) =>
    `This model writes by beam search: it keeps ${beams} texts in the running, and takes the best whole one. So a step need not take its likeliest token.`,
  temperature: "Temperature",
  /** @type {OfCount} */
  samplingNote: (kept) =>
    `A low temperature favours the likely tokens. top-p keeps only the likeliest that add up to p: now ${counted(kept, "token")}.`,
  maskTitle: "The causal mask",
  /** @type {OfCount} */
  maskNote: (seen) =>
    `Each row is a step, and sees only the filled cells: itself and the past. This step sees ${counted(seen, "token")}.`,

  /** @type {OfWord} */
  whereLooks: (word) => `Where does “${word}” look?`,
  /** @type {OfWord} */
  whereWritingLooks: (word) => `Where does the model look as it writes “${word}”?`,
  linesNote: "A thicker line is a greater weight. Click one to see its arithmetic.",
  arcsNote: "This is attention, in a real model. Click another word.",
  /** @type {OfWord} */
  hiddenShare: (share) => `The hidden special tokens get ${share}.`,
  /** @type {(count: number, share: string) => string} */
  othersShare: (count, share) => `The ${count} lighter words get ${share} in all.`,
  /** @type {OfWord} */
  followsPattern: (pattern) => `This head follows a plain pattern: ${pattern}.`,
  /** @type {OfWord} */
  findHeads: (word) => `Find the heads that matter for “${word}” →`,
  heatTitle: "Every token at once",
  heatNote: "A row for each query and a column for each key.",
  pointAtCell: "Point at a cell for its weight, or click for its arithmetic.",

  patterns: {
    previous: "previous token",
    next: "next token",
    itself: "itself",
    first: "first token",
    last: "last token",
    induction: "what followed before (induction)",
  },
  /** @type {(from: string, to: string) => string} */
  whichHeadsLink: (from, to) => `Which heads link “${from}” to “${to}”?`,
  /** @type {OfWord} */
  whichHeadsSingle: (word) => `Which heads have something to say about “${word}”?`,
  linkNote: "The weight that each head gives. Click a head to see its arithmetic.",
  surpriseNote:
    "How much more a head gives to other words from this one than it does from the rest. Choose a word under “To” to rank a link.",
  pickHead: "Click a head to see its lines.",
  cannotSeeAhead: "None. A decoder cannot see ahead.",
  noHead: "No head stands out.",
  weightIsNoProof: "A large weight shows where a head looks. Whether the answer depends on it, “What if” can tell.",
  /** @type {(layers: number, heads: number) => string} */
  allHeads: (layers, heads) => `${counted(layers, "layer")} of ${counted(heads, "head")}`,
  allHeadsNote: "Each square is one head's heat map, with a row of squares for each layer. The ranked ones are framed.",

  /** @type {(query: string, key: string) => string} */
  productTitle: (query, key) => `1. Match the query of “${query}” with the key of “${key}”`,
  /** @type {OfCount} */
  productNote: (size) => `Each is ${size} numbers, drawn as bars. Click one to see them all.`,
  /** @type {OfWord} */
  crossQuery: (token) =>
    `The query comes from the decoder, which has just read “${token}”; the key comes from the encoder.`,
  turned: "Both have been turned by their positions.",
  /** @type {OfCount} */
  partlyTurned: (size) => `The last ${size} of each have been turned by their positions.`,
  latent: "latent",
  /** @type {(token: string, size: number, turned: number) => string} */
  latentNote: (token, size, turned) =>
    `Every head makes its key and value for “${token}” from this one latent of ${size} numbers. The key's last ${turned} are the same in all heads. The cache keeps only those ${size + turned}.`,
  askingToken: "The word's token",
  /** @type {OfCount} */
  sumOfProducts: (size) => `The sum of the ${size} products:`,
  softmaxTitle: "2. Softmax turns the scores into weights",
  /** @type {OfCount} */
  softmaxNote: (scale) =>
    `Every key is matched alike, and q·k is multiplied by ${scale}. Click a row to see its product.`,
  bias: "position bias",
  mask: "mask",
  sum: "Sum",
  /** @type {OfWord} */
  expNote: (top) =>
    `weight = exp ÷ sum. The top score, ${top}, is taken off before exp, which leaves the weights as they are.`,
  /** @type {(word: string, weight: string) => string} */
  wordWeight: (word, weight) => `The tokens of “${word}” get ${weight} together.`,
  /** @type {(token: string, from: string, to: string, weight: string) => string} */
  meanWeight: (token, from, to, weight) =>
    `This is “${token}” alone. The line from “${from}” to “${to}”, ${weight}, is the mean over its tokens.`,
  mixTitle: "3. Gather the values by weight",
  mixNote: "Each token's value is multiplied by its weight, and all are added up.",
  headResult: "this head's result",
  joinTitle: "4. Join the heads, and project",
  /** @type {(heads: number, size: number) => string} */
  joinNote: (heads, size) => `The results of ${counted(heads, "head")}, of ${size} numbers each, are put end to end.`,
  joined: "joined",
  /** @type {(from: number, to: number) => string} */
  project: (from, to) => `through a trained linear layer, from ${from} numbers to ${to}`,
  attentionAdds: "what attention adds",

  stack: "Stack",
  expert: "Expert",
  /** @type {(layer: number, expert: number | string) => string} */
  expertName: (layer, expert) => `Layer ${layer}, expert ${expert}`,
  noExperts: "This model has no experts: every token takes the same feed-forward network. poet-experts has them.",
  /** @type {OfWord} */
  whichExperts: (token) => `Which experts does “${token}” take?`,
  /** @type {(experts: number, active: number) => string} */
  routerNote: (experts, active) => `The router scores ${counted(experts, "expert")}, and chooses the best ${active}.`,
  routerLogit: "Logit",
  scorings: { softmax: "Score (softmax)", sigmoid: "Score (sigmoid)" },
  withBias: "+ bias",
  /** @type {OfCount} */
  lowerExperts: (count) => `The ${count} lowest are left out here.`,
  /** @type {(groups: number, active: number) => string} */
  groupsNote: (groups, active) =>
    `The experts form ${groups} groups, and only those in the best ${active} can be chosen.`,
  biasNote: "The bias evens out the work: it counts in the choice, and not in the weight.",
  normalisedNote: "A weight is the score's share among the chosen.",
  plainWeightNote: "A chosen expert's weight is its score.",
  /** @type {OfCount} */
  routingScaleNote: (scale) => `It is then multiplied by ${scale}.`,
  sharedNote: "One more expert, the shared one, takes every token.",
  /** @type {OfWord} */
  pathOf: (token) => `“${token}” chooses anew in every layer`,
  pathNote: "A row for each layer, and a cell for each expert. Click a row to open that layer.",
  whichTokens: "Which tokens does each expert take?",
  takenNote: "The colour is strongest where the expert is the token's first choice.",
  noTokens: "none",
  expertOffNote: "A ticked expert adds nothing, and no other takes its tokens instead.",
  expertWeights: "experts' weights",
  expertsAdd: "experts",

  stacks: { encoder: "encoder", decoder: "decoder" },
  /** @type {(stack: string, token: string) => string} */
  wayOf: (stack, token) => `“${token}” through the ${stack}`,
  /** @type {OfCount} */
  flowNote: (width) => `A token is a vector of ${width} numbers, and each layer adds to it. Click a layer to open it.`,
  /** @type {(id: number, position: number) => string} */
  embeddingTitle: (id, position) => `Token ${id} at position ${position}`,
  /** @type {(read: string, written: string) => string} */
  stepWrites: (read, written) => `The step that reads “${read}” writes “${written}”.`,
  tokenVector: "token's vector",
  positionVector: "position's vector",
  angles: "position's angles",
  firstInput: "= into layer 0",
  positionNotes: {
    none: "This model has no position code.",
    learned: "Each position has a trained vector.",
    sinusoidal: "Each position has a fixed vector of sines and cosines.",
    rotary: "The angles are not added: they turn q and k in every layer.",
    relative: "No position is added here: each score gets a bias for the distance.",
  },
  segmentNote: "A vector for “first sentence” is added too.",
  segmentVectors: ["first text's vector", "second text's vector"],
  distanceBiasNote: "Each score also gets a bias for the distance.",
  inputNormNote: "The sum is normalised.",
  /** @type {OfWord} */
  lensNote: (token) => `Beside each layer: what the model would answer at “${token}” if it stopped there.`,
  selfAdds: "self-attention",
  crossAdds: "cross-attention",
  ffnHidden: "inside feed-forward",
  ffnAdds: "feed-forward",
  blockOutput: "output",
  normNotes: {
    pre: "Each part reads a normalised copy of the vector, and its result is added to the vector.",
    post: "Each part's result is added to the vector, and the sum is normalised.",
  },
  lastNorm: "A last normalisation",
  stackOutput: "Out of the last layer",
  lastVector: "last vector",
  memoryNote: "The decoder's cross-attention makes its keys and values from these vectors.",
  /** @type {OfCount} */
  headTitle: (outputs) => `The output layer gives ${counted(outputs, "score")}, which become probabilities`,

  loadingModel: "Loading the model…",
  stop: "Stop",
  needsServer: "Changing the model needs the model, and this saved page holds only its numbers. Run:",
  switchOff: "Switch off",
  /** @type {(from: string, to: string, head: string) => string} */
  theLink: (from, to, head) => `The link “${from}” → “${to}” (${head})`,
  thePositions: "The position code",
  theMask: "The causal mask",
  before: "Before",
  afterwards: "After",
  nothingOff: "Tick something above.",
  change: "Change, from 0 to 1:",
  sameWords: "The words are the same. The change is in how sure the model is of them, on average over its steps.",
  /** @type {OfWord} */
  guessesHidden: (word) => `The text has no blank, so the model is asked for “${word}” with that word hidden.`,
  effectsTitle: "What does the answer depend on?",
  changeNote:
    "The model runs again without each word, or each head. The change is the share of the probability that moves.",
  vectorChangeNote:
    "The model runs again without each word, or each head. The change is how far the tokens' vectors turn.",
  rankEffects: { words: "Rank the words", heads: "Rank the heads" },
  wordsBehind: "How much each word speaks for: ",
  /** @type {OfWord} */
  withNoWords: (probability) => `Given no words at all, the model gives this answer a probability of ${probability}.`,
  withNothingOff: "This is for the model with nothing switched off.",
  against: "against",
  inFavour: "for",
  attributionNote:
    "The words are added one by one, in many orders. A word's number is how much it raises the answer's log-odds, on average: +1 multiplies the odds, p ÷ (1 − p), by 2.7.",
  noWordMatters: "No word matters much: the model would answer about the same without any of them.",
  noHeadMatters: "No head matters much alone: the answer stays about the same without any one of them.",

  compareWith: "Compare with",
  nothingToCompare: "This saved page holds one text. To save it with a second, run:",
  changeSecond: "Both sides are the same. Change the second text or model.",
  noSuchHead: "This model has no such head, so another is shown.",

  /** @type {OfWord} */
  unknown: (characters) => `This model does not know: ${characters}`,
  /** @type {OfWord} */
  notKept: (tap) => `This view needs ${tap}, which was left out when the page was saved.`,
  failed: "That did not work.",
  chineseOnly: "This model has learned to read only Chinese, so its answer to this text means nothing.",
  undo: "Go back",
  retry: "Try again",
  /** @satisfies {Record<string, (limit: number, amount: number) => string>} */
  errors: {
    characters: (most, has) => `The text has ${counted(has, "character")}. The limit is ${counted(most, "character")}.`,
    tokens: (most, has) => `The text has ${counted(has, "token")}. Here this model takes ${counted(most, "token")}.`,
    written: (most) => `The page writes at most ${counted(most, "token")}.`,
    work: (most, has) =>
      `This runs the model many times. With a model of this size it takes ${counted(most, "token")}, and there are ${has}. Shorten the text.`,
    selection: (most) => `Select at most ${counted(most, "token")} as one word.`,
    practice: (most, has) => `The text has ${counted(has, "character")}. The limit is ${counted(most, "character")}.`,
    leastPractice: (least, has) =>
      `${counted(has, "character")} are too little to learn from. Paste at least ${least}.`,
    training: (_) => "Another run is training, and only one can at a time. Try again in a minute.",
    body: (_) => "The text is too long. Shorten it.",
    empty: (_) => "The text is empty. Type a few words.",
    queue: (_) => "The server is busy with others. Try again in a moment.",
    model: (_) => "There is no such model here. Choose another.",
    token: (_) => "This page needs the whole link that the server printed, with its token.",
    request: (_) => "The choices in this link do not fit the model.",
    unreachable: (_) => "The server does not answer. Is “glassformer serve” still running?",
    stopped: (_) => "Stopped.",
    noBlank: (_) => "There is no blank to fill. Write [MASK] where a character or a word is missing.",
    notFinite: (_) => "The model’s numbers have grown past any limit, so it has no answer.",
    cutShort: (_) => "This file is not whole. Download or copy it again.",
    missingPart: (_) => "A file of this site could not be read. Check the connection, or copy the whole folder again.",
    memory: (_) => "There is not enough memory for this. Try a shorter text, or a smaller model.",
    failed: (_) => "The server failed. Its terminal says why.",
  },
};
