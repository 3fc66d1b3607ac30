// Where one had scrolled to in each list, through Back, other views and a reload.

import { h } from "./dom.js";

/** @import {Child, Wanted} from "./dom.js" */

const KEPT = 100;
const NEAR_END = 600;
/** @type {Map<string, any>} */
const places = new Map(JSON.parse(sessionStorage.getItem("places") ?? "[]"));
/** @type {WeakMap<Element, string>} */
const restored = new WeakMap();

/** @param {string} key */
export const recallPlace = (key) => places.get(key);

/** @type {(key: string, place: unknown) => void} */
export function keepPlace(key, place) {
  places.delete(key);
  places.set(key, place);
}

/**
 * It goes back to its place once it `isReady`, and asks for `more` as its end comes near.
 * @type {(list: {key: string, isReady: boolean, more?: () => void}, ...content: Child[]) => Wanted}
 */
export function scroller({ key, isReady, more }, ...content) {
  const hook = (/** @type {Element} */ element) => {
    if (!isReady) restored.delete(element);
    else if (restored.get(element) !== key) {
      restored.set(element, key);
      element.scrollTop = recallPlace(key) ?? 0;
    }
  };
  const onscroll = (/** @type {any} */ { target }) => {
    if (restored.get(target) !== key) return;
    keepPlace(key, target.scrollTop);
    if (target.scrollHeight - target.scrollTop - target.clientHeight < NEAR_END) more?.();
  };
  return h("div", { class: "page", key: "page", tabindex: -1, "data-home": true, hook, onscroll }, content);
}

addEventListener("pagehide", () => sessionStorage.setItem("places", JSON.stringify([...places].slice(-KEPT))));
