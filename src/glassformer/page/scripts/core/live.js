// Asking models: those of the server or, where the page came with some, its own.

/** @import {Listing, Run, Source} from "./types.js" */
import { askWorker, carried } from "./in-page.js";
import { checkLimit, Refusal } from "./refusal.js";

const MOST_REMEMBERED = 120; // replies
const LARGE = 100_000; // bytes. Of larger replies, such as a long text's table of weights, only the latest is kept

/**
 * The server would turn a very long text away unread, and could not tell its length.
 * @param {string} text
 * @param {Listing} listing
 */
export function checkLength(text, listing, code = "characters") {
  checkLimit(code, [...text].length, listing.limits[code]);
}

/**
 * @param {string} route
 * @param {object} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export function ask(route, body = {}, signal) {
  return (carried ? askWorker : askServer)(route, body, signal);
}

/** @type {(route: string, body: object, signal?: AbortSignal) => Promise<any>} */
async function askServer(route, body, signal) {
  const token = encodeURIComponent(new URLSearchParams(location.search).get("token") ?? "");
  const unreachable = () => Promise.reject(new Refusal({ code: "unreachable" }));
  const response = await fetch(`api/${route}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Glassformer-Token": token },
    body: JSON.stringify(body),
    signal,
  }).catch(unreachable);
  if (response.status === 500) throw new Refusal({ code: "failed" });
  const shape = response.headers.get("Shape");
  const reply = await (shape ? response.arrayBuffer() : response.json()).catch(unreachable);
  if (!response.ok) throw new Refusal(reply);
  return shape ? { shape: JSON.parse(shape), values: new Float32Array(reply) } : reply;
}

/** @type {Map<string, Promise<any>>} */
const remembered = new Map();
/** @type {Map<string, AbortController>} */
const awaited = new Map();
let latestLarge = "";

/**
 * `ask`, for what always has the same reply.
 * @param {string} route
 * @param {object} body
 */
export function askOnce(route, body) {
  const key = route + JSON.stringify(body);
  const reply = remembered.get(key) ?? askToRemember(key, route, body);
  remembered.delete(key);
  remembered.set(key, reply);
  if (remembered.size > MOST_REMEMBERED) remembered.delete(String(remembered.keys().next().value));
  return reply;
}

/** @type {(key: string, route: string, body: object) => Promise<any>} */
async function askToRemember(key, route, body) {
  const request = new AbortController();
  awaited.set(key, request);
  try {
    const reply = await ask(route, body, request.signal);
    if (reply?.values?.byteLength > LARGE && key !== latestLarge) {
      remembered.delete(latestLarge);
      latestLarge = key;
    }
    return reply;
  } catch (error) {
    if (!request.signal.aborted) remembered.delete(key);
    throw error;
  } finally {
    if (!request.signal.aborted) awaited.delete(key);
  }
}

/** Hangs up on the replies that are still to come, so that they are not worked out. */
export function abandon() {
  for (const [key, request] of awaited) {
    request.abort();
    remembered.delete(key);
  }
  awaited.clear();
}

/**
 * A trace that stays on the server or in the worker, and is fetched a head or a vector at a time.
 * @param {Run} run
 * @param {Listing} listing
 * @returns {Source}
 */
export function liveSource(run, listing) {
  checkLength(run.text, listing);
  return {
    scene: () => askOnce("scene", { run }),
    tensor: (name, ...index) => askOnce("tensor", { run, name, index }),
    thumbnails: ({ name }) => askOnce("thumbnails", { run, attention: name }),
    ranking: ({ name }, query, key) => askOnce("ranking", { run, attention: name, query, key }),
    step: (position) => askOnce("step", { run, position }),
  };
}
