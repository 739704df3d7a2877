/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Attributes */

/**
 * An element. A string child is always text, never markup.
 * @param {string} name A tag, then any classes: "p.note".
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  return fill(document.createElement(tag), classes, attributes, children);
}

/**
 * @param {string} name
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function svg(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = /** @type {SVGGraphicsElement} */ (document.createElementNS("http://www.w3.org/2000/svg", tag));
  return fill(element, classes, attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {string[]} classes
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, classes, attributes, children) {
  if (classes.length) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key.slice("on".length), value);
    else if (value != null && (value !== false || key.startsWith("aria-"))) element.setAttribute(key, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * Fills an element with a lesson's HTML, which Python made from Markdown with all of the author's own markup escaped.
 * @param {HTMLElement} element
 * @param {string} html
 */
export function markup(element, html) {
  element.innerHTML = html;
  return element;
}

/**
 * Redraws a part of the page. Elements with an id keep the focus, `.scroll` ones their place, and vectors stay open.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function redraw(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement?.id;
  const places = [...parent.querySelectorAll(".scroll[id]")].map((box) => [box.id, box.scrollLeft, box.scrollTop]);
  const opened = [...parent.querySelectorAll(".vector[open]")].map((one) => one.getAttribute("data-vector"));
  replaceChanged(parent, [...h("div", {}, children).childNodes]);
  for (const one of parent.querySelectorAll(".vector"))
    if (opened.includes(one.getAttribute("data-vector"))) one.setAttribute("open", "");
  // A box that scrolls opens at what is chosen in it.
  for (const chosen of places.length
    ? []
    : parent.querySelectorAll(".words [aria-pressed=true], .large .chosen-rows")) {
    const box = /** @type {Element} */ (chosen.closest(".scroll"));
    box.scrollBy(0, chosen.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 3);
  }
  for (const [id, left, top] of places)
    if (left || top) document.getElementById(String(id))?.scrollTo(Number(left), Number(top));
  if (focused)
    /** @type {HTMLElement} */ (document.querySelector(`#${CSS.escape(focused)}:enabled`) ?? parent).focus({
      preventScroll: true,
    });
}

/**
 * An unchanged list of words stays where it is: laying out a long text's anew would take most of a redraw.
 * So does a text box, or a late reply would break into a word that an input method is composing.
 * @param {Element} parent
 * @param {Node[]} children
 */
function replaceChanged(parent, children) {
  const earlier = [...parent.childNodes];
  const stays = children.map((child, at) => {
    const old = earlier[at];
    if (!(old instanceof HTMLElement && child instanceof HTMLElement) || old.className !== child.className)
      return false;
    if (old.matches(".selection, .picker, .ask")) replaceChanged(old, [...child.childNodes]);
    else if (old.matches(".words") && old.isEqualNode(child)) old.onclick = child.onclick;
    else if (old instanceof HTMLTextAreaElement && child instanceof HTMLTextAreaElement) adopt(old, child);
    else return false;
    return true;
  });
  for (const [at, old] of earlier.entries()) if (!stays[at]) old.remove();
  for (const [at, child] of children.entries())
    if (!stays[at]) parent.insertBefore(child, parent.childNodes[at] ?? null);
}

/**
 * @param {HTMLTextAreaElement} box
 * @param {HTMLTextAreaElement} like
 */
function adopt(box, like) {
  for (const { name, value } of like.attributes) box.setAttribute(name, value);
  if (box.value !== like.value) box.value = like.value;
  [box.oninput, box.onkeydown] = [like.oninput, like.onkeydown];
}

/**
 * @param {number} first
 * @param {number} end
 */
export function range(first, end) {
  return Array.from({ length: Math.max(end - first, 0) }, (_, at) => first + at);
}
