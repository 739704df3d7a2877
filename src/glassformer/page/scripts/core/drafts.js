// What the reader has typed and not yet run. It outlives any redraw of its box, and a reload of the tab.

/** @param {string} key */
export function draft(key) {
  return sessionStorage.getItem(`draft ${key}`);
}

/**
 * @param {string} key
 * @param {string | null} text Null forgets it.
 */
export function setDraft(key, text) {
  if (text === null) sessionStorage.removeItem(`draft ${key}`);
  else sessionStorage.setItem(`draft ${key}`, text);
}

/**
 * The draft, which is about to be run.
 * @param {string} key
 */
export function takeDraft(key) {
  const text = draft(key);
  setDraft(key, null);
  return text;
}
