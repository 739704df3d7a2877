// The models that came with the page. A worker runs them, one request at a time, and answers as the server would.

/** @import {Listing} from "./types.js" */
/** @import {State} from "./state.js" */
import { given, part } from "./parts.js";
import { Refusal } from "./refusal.js";

/** @typedef {{card: string, vocabulary: string, weights: string[]}} Parts */
/** @typedef {{listing: Listing, worker: string, parts: Record<string, Parts>, start?: Partial<State>}} Carried */
/** @typedef {{isLoading: boolean, share: number | null}} Work The share is null where the end is not known. */

/** @type {Carried | null} */
export const carried = given("carried-models");

const LONG = 500; // milliseconds. Work that is no longer wanted is cut off once it has taken so long
const MOST_LOADED = 3; // as many models as a figure compares. One more starts a new worker, to spare a phone's memory

/** @type {{worker: Worker, loaded: Set<string>} | null} */
let running = null;
/** @type {Promise<unknown>} */
let queue = Promise.resolve();
/** @type {Set<AbortController>} The requests that have no answer yet. */
const open = new Set();
/** @type {(work: Work | null) => void} */
let report = () => {};

/** @param {typeof report} watcher It is told of each step of the work, and given null at its end. */
export function watchWork(watcher) {
  report = watcher;
}

/** Refuses all that has been asked. */
export function stopWork() {
  for (const request of open) request.abort();
}

/** @type {(route: string, body: any, unwanted?: AbortSignal) => Promise<any>} */
export async function askWorker(route, body, unwanted) {
  if (route === "models") return carried?.listing;
  const request = new AbortController();
  open.add(request);
  const reply = queue.then(() => {
    if (unwanted?.aborted || request.signal.aborted) throw new Refusal({ code: "stopped" });
    return work(route, body, request, unwanted);
  });
  queue = reply.catch(() => {});
  try {
    return await reply;
  } finally {
    open.delete(request);
    if (!open.size) report(null);
  }
}

/** @type {(route: string, body: any, request: AbortController, unwanted?: AbortSignal) => Promise<any>} */
async function work(route, body, request, unwanted) {
  const model = (body.run ?? body).model;
  if (!carried || !Object.hasOwn(carried.parts, model)) throw new Refusal({ code: "model" });
  /** @type {Promise<never>} */
  const stopped = new Promise((_, reject) => (request.signal.onabort = () => reject(new Refusal({ code: "stopped" }))));
  /** @type {<T>(promise: Promise<T>) => Promise<T>} */
  const unlessStopped = (promise) => Promise.race([promise, stopped]);

  if (!running?.loaded.has(model)) {
    if (running?.loaded.size === MOST_LOADED) endWorker();
    const own = carried.parts[model];
    const names = [carried.worker, own.card, own.vocabulary, ...own.weights];
    const parts = [];
    for (const name of names) {
      report({ isLoading: true, share: parts.length / names.length });
      parts.push(await unlessStopped(part(name)));
    }
    const [source, card, vocabulary, ...weights] = parts;
    running ??= {
      worker: new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" }))),
      loaded: new Set(),
    };
    await send("load", { model, card: { ...card, vocabulary }, weights }, unlessStopped);
    running.loaded.add(model);
  }

  report({ isLoading: false, share: null });
  const watch = setInterval(() => unwanted?.aborted && request.abort(), LONG);
  return send(route, body, unlessStopped).finally(() => clearInterval(watch));
}

/** @type {(route: string, body: object, unlessStopped: (promise: Promise<any>) => Promise<any>) => Promise<any>} */
async function send(route, body, unlessStopped) {
  const { worker } = /** @type {NonNullable<typeof running>} */ (running);
  const answered = new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => ("share" in data ? report({ isLoading: false, ...data }) : resolve(data));
    worker.onerror = ({ message }) => reject(new Refusal({ code: null, message }));
    worker.postMessage({ route, body });
  });
  const { reply, refusal } = await unlessStopped(answered).catch((error) => {
    endWorker(); // a busy worker hears nothing
    throw error;
  });
  if (refusal) throw new Refusal(refusal);
  return reply;
}

function endWorker() {
  running?.worker.terminate();
  running = null;
}
