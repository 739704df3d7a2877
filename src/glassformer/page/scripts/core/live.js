/** @import {Run, Source} from "./types.js" */

const MOST_REMEMBERED = 120; // replies
const LARGE = 100_000; // bytes. Of larger replies, such as a long text's table of weights, only the latest is kept

/** The server said no, or did not answer. */
export class Refusal extends Error {
  /**
   * @param {string | null} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {string} route
 * @param {object} body
 * @returns {Promise<any>}
 */
export async function ask(route, body = {}) {
  const token = encodeURIComponent(new URLSearchParams(location.search).get("token") ?? "");
  const response = await fetch(`api/${route}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Glassformer-Token": token },
    body: JSON.stringify(body),
  }).catch((error) => Promise.reject(new Refusal("unreachable", String(error))));
  if (response.status === 500) throw new Refusal("failed", response.statusText);
  const shape = response.headers.get("Shape");
  if (shape) return { shape: JSON.parse(shape), values: new Float32Array(await response.arrayBuffer()) };
  const reply = await response.json();
  if (!response.ok) throw new Refusal(reply.code, reply.message);
  return reply;
}

/** @type {Map<string, Promise<any>>} */
const remembered = new Map();
let latestLarge = "";

/**
 * `ask`, for what always has the same reply.
 * @param {string} route
 * @param {object} body
 */
export function askOnce(route, body) {
  const key = route + JSON.stringify(body);
  const reply = remembered.get(key) ?? ask(route, body);
  reply.then(
    (got) => {
      if (!(got?.values?.byteLength > LARGE) || key === latestLarge) return;
      remembered.delete(latestLarge);
      latestLarge = key;
    },
    () => remembered.delete(key),
  );
  remembered.delete(key);
  remembered.set(key, reply);
  if (remembered.size > MOST_REMEMBERED) remembered.delete(String(remembered.keys().next().value));
  return reply;
}

/**
 * A trace that stays on the server, and is fetched a head or a vector at a time.
 * @param {Run} run
 * @returns {Source}
 */
export function liveSource(run) {
  return {
    scene: () => askOnce("scene", { run }),
    tensor: (name, ...index) => askOnce("tensor", { run, name, index }),
    thumbnails: ({ name }) => askOnce("thumbnails", { run, attention: name }),
    ranking: ({ name }, query, key) => askOnce("ranking", { run, attention: name, query, key }),
    step: (position) => askOnce("step", { run, position }),
  };
}
