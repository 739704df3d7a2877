/** @import {Setting} from "./types.js" */
import { h, range, redraw } from "../core/dom.js";
import { card, scrubber } from "../widgets/basic.js";
import { credit, resultOf, slowBox } from "./figure-models.js";

/** @typedef {Record<"layers" | "heads" | "kv_heads" | "head_size" | "value_size" | "latent" | "cached", number>} Kept */

/**
 * The tokens that each step of writing computes, with a cache and without.
 * @param {Setting} setting
 * @param {{tokens: string[]}} figure
 */
export function reworkFigure({ c }, { tokens }) {
  const box = h("div.panels");
  /** @type {(last: number, hasCache: boolean) => HTMLElement} */
  function panel(last, hasCache) {
    const cells = range(0, tokens.length).flatMap((step) =>
      tokens.map((token, at) => {
        if (step > last || at > step) return h("span");
        return h(hasCache && at < step ? "span.name.kept" : "span.name.done", {}, token);
      }),
    );
    const count = hasCache ? last + 1 : ((last + 1) * (last + 2)) / 2;
    return card(
      hasCache ? c.withCache : c.withoutCache,
      null,
      h("div.rework", { style: `--columns: ${tokens.length}` }, cells),
      h("p.result", { id: hasCache ? "with-cache" : "without-cache" }, c.computed(count)),
    );
  }
  const draw = (/** @type {number} */ last) => redraw(box, [panel(last, false), panel(last, true)]);
  draw(tokens.length - 1);
  const slider = scrubber("written", c.steps, tokens.length - 1, tokens.length - 1, draw, false);
  return [h("div.controls", {}, slider, h("span.note", {}, c.reworkNote)), box];
}

/**
 * What one layer of each model keeps of one token, beside what it would if each head kept its own.
 * @param {Setting} setting
 * @param {{models: string[]}} figure
 */
export function cacheFigure(setting, { models }) {
  const { c } = setting;
  const [box, fill] = slowBox(setting);
  /** @type {(kept: Kept, model: string) => HTMLElement} */
  function panel({ layers, heads, kv_heads, head_size, value_size, latent, cached }, model) {
    const whole = heads * (head_size + value_size);
    /** @type {(role: string, name: string, size: number) => HTMLElement} */
    const piece = (role, name, size) => h(`span.${role}`, { style: `width: ${(100 * size) / whole}%` }, name);
    const pieces = latent
      ? [piece("gathered", "c", latent), piece("key", "k", cached - latent)]
      : range(0, kv_heads).flatMap(() => [piece("key", "k", head_size), piece("value", "v", value_size)]);
    const title = latent
      ? c.latentCache(heads)
      : kv_heads < heads
        ? c.sharedCache(heads, kv_heads)
        : c.wholeCache(heads);
    return card(
      title,
      null,
      h("div.kept-numbers", { "aria-hidden": true }, pieces),
      h("p", { "data-cached": cached }, c.keeps(cached, whole, layers)),
      credit(setting, model, "cache"),
    );
  }
  fill(() =>
    Promise.all(models.map(async (model) => panel(await resultOf(setting, { model, job: "cache", text: "" }), model))),
  );
  return [box, h("p.note", {}, c.cacheNote)];
}
