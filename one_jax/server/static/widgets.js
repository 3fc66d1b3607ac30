// Small parts that every view uses.

import { close } from "./address.js";
import { h, redraw } from "./dom.js";

/** @import {Failure} from "./api.js" */
/** @import {Child, Props, Wanted} from "./dom.js" */

/**
 * One that is `off` keeps the focus. The second half of a double click counts only if it `repeats`,
 * and a held Enter only if it `steps`.
 * @type {(text: Child, act: (event: MouseEvent) => void, props?: Props) => Wanted}
 */
export function button(text, act, { off, repeats, steps, ...props } = {}) {
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (!off && (repeats || steps || event.detail < 2)) act(event);
    redraw();
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => steps || !(event.repeat && event.key === "Enter");
  return h("button", { type: "button", onclick, onkeydown, "aria-disabled": off ? true : undefined, ...props }, text);
}

/** @type {(title: string, choices: string[][], value: string | undefined, choose: (value: string) => void) => Wanted} */
export const select = (title, choices, value, choose) =>
  h(
    "select",
    { "aria-label": title, value: value ?? "", onchange: (/** @type {any} */ event) => choose(event.target.value) },
    choices.map(([own, text]) => h("option", { key: own, value: own }, text)),
  );

/** @type {(text: string, checked: boolean, choose: (checked: boolean) => void) => Wanted} */
export function checkbox(text, checked, choose) {
  const onchange = (/** @type {any} */ event) => choose(event.target.checked);
  return h("label", { class: "check" }, h("input", { type: "checkbox", checked, onchange }), text);
}

/**
 * A field for the name of a class, which is emptied once `give` has taken it.
 * @type {(title: string, action: string, give: (name: string) => unknown, props?: Props) => Wanted}
 */
export function nameForm(title, action, give, { off, ...props } = {}) {
  const onsubmit = (/** @type {any} */ event) => {
    event.preventDefault();
    const [field] = event.target.elements;
    if (off || !field.value.trim()) return;
    give(field.value.trim().replace(/\s+/g, " "));
    field.value = "";
  };
  const about = { placeholder: title, "aria-label": title, list: "known", maxlength: 1000, autocomplete: "off" };
  const submit = h("button", { class: "primary", "aria-disabled": off ? true : undefined }, action);
  return h("form", { class: "row name", onsubmit }, h("input", { ...about, ...props }), submit);
}

/** @type {(title: string, ...more: Child[]) => Wanted} */
export const notice = (title, ...more) =>
  h(
    "div",
    { class: "notice", key: "notice" },
    h("h2", {}, title),
    more.map((part) => part && h("div", {}, part)),
  );

/** @param {string} text */
export const waiting = (text) =>
  h("div", { class: "notice", key: "waiting", "aria-busy": true }, h("span", { class: "spinner" }), h("div", {}, text));

/** @type {(reply: {error?: Failure, retry: () => void}, ...remedies: Child[]) => Wanted} */
export const failure = ({ error, retry }, ...remedies) =>
  h(
    "div",
    { class: "notice error", role: "alert", key: "failure" },
    h("h2", {}, "That did not work"),
    h("div", {}, error?.message),
    h("div", { class: "row" }, error?.mayPass && button("Try again", retry), remedies),
  );

/** @param {Record<string, Child>} pairs */
export const facts = (pairs) =>
  h(
    "dl",
    {},
    Object.entries(pairs).map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );

/** @type {(title: string, props: Props, ...content: Child[]) => Wanted} */
export function dialog(title, { keys, ...props }, ...content) {
  const hook = (/** @type {HTMLDialogElement} */ element) => {
    if (element.open) return;
    element.showModal();
    element.focus();
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Escape") close();
    else if (isTyping(event) || event.altKey || event.ctrlKey || event.metaKey || !keys?.[event.key]) return;
    else keys[event.key]();
    event.preventDefault();
  };
  const closer = button("×", close, { class: "close", "aria-label": "Close" });
  return h(
    "dialog",
    { key: title, "aria-label": title, tabindex: -1, hook, onkeydown, onclose: close, ...props },
    content,
    closer,
  );
}

/** @param {Event} event */
export const isTyping = ({ target }) =>
  target instanceof Element && target.matches("input:not([type=checkbox]), select, video");

/** @type {(name: string, content: BlobPart) => void} */
export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 1000);
}

export const said = { text: "", timer: 0 };

/** For a few seconds. @param {string} text */
export function say(text) {
  clearTimeout(said.timer);
  Object.assign(said, { text, timer: text && setTimeout(() => say(""), 7000) });
  redraw();
}
