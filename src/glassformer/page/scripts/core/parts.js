// What is large is read only when it is needed. page/document.py says where such parts lie.
import { Refusal } from "./refusal.js";

const WAIT = 20; // milliseconds

/**
 * The JSON in one of the document's first elements.
 * @param {string} id
 */
export function given(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "null");
}

/**
 * @param {string} name
 * @returns {Promise<any>}
 */
export async function part(name) {
  const element = await (document.body.dataset.parts ? fetched(name) : parsed(name));
  return JSON.parse(element.textContent);
}

/**
 * Some content, or the part whose name stands in its place.
 * @type {<T>(content: T | string) => Promise<T>}
 */
export async function inFull(content) {
  return typeof content === "string" ? part(content) : content;
}

/**
 * In one file, the page starts while the browser is still reading the rest.
 * @param {string} name
 */
async function parsed(name) {
  for (let wait = 0; ; wait = WAIT) {
    await new Promise((later) => setTimeout(later, wait));
    const element = document.getElementById(name);
    if (element?.nextSibling) return element;
    if (document.readyState !== "loading") throw new Refusal({ code: "cutShort" });
  }
}

/**
 * In a site, a part is a script that gives its text to its own element: a page on a disk may fetch nothing else.
 * @param {string} name
 * @returns {Promise<HTMLScriptElement>}
 */
function fetched(name) {
  const script = Object.assign(document.createElement("script"), { src: `${document.body.dataset.parts}/${name}.js` });
  const loaded = new Promise((resolve, reject) => {
    script.onload = () => (script.textContent ? resolve(script) : reject(new Refusal({ code: "missingPart" })));
    script.onerror = () => reject(new Refusal({ code: "missingPart" }));
  });
  document.head.append(script);
  return loaded.finally(() => script.remove());
}
