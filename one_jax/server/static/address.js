// The state that says what is shown: a view and its options. The address mirrors it.

import { redraw } from "./dom.js";

/** @import {Options} from "./types.js" */

const DIALOGS = { open: undefined, compare: undefined, history: undefined };
// Browsers limit how often the address may change.
const MIRROR_MILLISECONDS = 150;

/** @type {{view: string, options: Options}} */
export const address = { view: "browse", options: {} };
let timer = 0;
/** What waits for Back to arrive. @type {(() => void)[] | null} */
let afterBack = null;

/** @type {(view: string, options?: Options) => string} */
export function href(view, options = {}) {
  const given = /** @type {string[][]} */ (Object.entries(options).filter(([, value]) => value));
  return `#${view}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

/** Where one last was in a view. @param {string} view */
export const lastOptions = (view) =>
  /** @type {Options} */ (JSON.parse(sessionStorage.getItem(`view ${view}`) ?? "{}"));

/** Names what is listed, whatever is open over it. @param {string[]} ignored */
export const placeKey = (...ignored) =>
  href(address.view, { ...address.options, ...DIALOGS, ...Object.fromEntries(ignored.map((name) => [name, ""])) });

/** @type {(view: string, options: Options, opened?: boolean) => void} */
export function visit(view, options, opened = false) {
  if (afterBack) return void afterBack.push(() => visit(view, options, opened));
  if (href(view, options) === href(address.view, address.options)) return;
  mirror();
  history.pushState({ opened }, "", href(view, options));
  show(view, options);
}

/** A change that Back takes back. @param {Options} changes */
export const go = (changes) => visit(address.view, { ...address.options, ...changes });

/** One that is no step of its own, such as a further letter. @param {Options} changes */
export function adjust(changes) {
  show(address.view, { ...address.options, ...changes });
  timer ||= setTimeout(mirror, MIRROR_MILLISECONDS);
}

/** @param {Options} changes */
export const open = (changes) => visit(address.view, { ...address.options, ...changes }, true);

export function close() {
  if (afterBack || !Object.keys(DIALOGS).some((name) => address.options[name])) return;
  if (!history.state?.opened) return adjust(DIALOGS);
  afterBack = [];
  history.back();
  show(address.view, { ...address.options, ...DIALOGS });
}

function mirror() {
  if (timer && !afterBack) history.replaceState(history.state, "", href(address.view, address.options));
  clearTimeout(timer);
  timer = 0;
}

/** @type {(view: string, options: Options) => void} */
function show(view, options) {
  const given = Object.entries(options).filter(([, value]) => value);
  Object.assign(address, { view, options: Object.fromEntries(given.sort(([a], [b]) => a.localeCompare(b))) });
  sessionStorage.setItem(`view ${view}`, JSON.stringify({ ...options, ...DIALOGS }));
  redraw();
}

function read() {
  const waiting = afterBack ?? [];
  afterBack = null;
  clearTimeout(timer);
  timer = 0;
  const [view, options] = location.hash.slice(1).split("?");
  const [place, { top }] = [placeKey("top"), address.options];
  show(view || "browse", Object.fromEntries(new URLSearchParams(options)));
  // A list that grew while something was open over it stays as long.
  if (top && place === placeKey("top")) adjust({ top });
  for (const step of waiting) step();
}

addEventListener("popstate", read);
addEventListener("click", mirror, true);
addEventListener("beforeunload", mirror);
read();
