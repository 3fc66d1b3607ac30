// Name, folder, label and dates: in the address, as controls, and as the server takes them.

import { address, adjust, go } from "./address.js";
import { api, Failure } from "./api.js";
import { h } from "./dom.js";
import { Resource } from "./resource.js";
import { photosVersion } from "./server.js";
import { button, failure, notice, select } from "./widgets.js";

/** @import {Child} from "./dom.js" */
/** @import {Options} from "./types.js" */

const NAMES = ["name", "under", "label", "from", "to", "kind", "group", "show", "predicted"];
const KINDS = [
  ["", "All kinds"],
  ["photos", "Photos"],
  ["videos", "Videos"],
  ["documents", "Documents"],
];
/** @type {Resource<{path: string, name: string, depth: number, images: number}[]>} */
const folders = new Resource();
// Only on a small screen are the controls folded away.
let isUnfolded = false;
let lastChanged = "";

/** @type {(options?: Options) => Options} */
export const chosenFilters = (options = address.options) =>
  Object.fromEntries(NAMES.filter((name) => options[name]).map((name) => [name, options[name]]));

/** The last day counts too. @param {Options} options */
export function filterQuery({ name, under, label, from, to } = address.options) {
  const next = new Date(Date.parse(to ?? "") + 86_400_000);
  const before = Number.isNaN(+next) ? to : next.getUTCFullYear() > 9999 ? "" : next.toISOString().slice(0, 10);
  return { name: name?.trim(), under, label, after: from, before };
}

/** With what only a list of photos is narrowed by. */
export function viewQuery() {
  const { kind, group, show, predicted, order } = address.options;
  return { ...filterQuery(), kind, group, show, predicted, order };
}

const clear = () => go(Object.fromEntries(NAMES.map((name) => [name, undefined])));
const clearing = () => Object.keys(chosenFilters()).length > 0 && button("Clear the filters", clear);
export const nothingPasses = () => notice("No photos match", clearing());

/** @type {(reply: Parameters<typeof failure>[0], ...remedies: Child[]) => Child} */
export function filteredFailure(reply, ...remedies) {
  const { from = "", to = "9999" } = address.options;
  const error = from > to ? new Failure("The first date is after the last.") : reply.error;
  return failure({ ...reply, error }, clearing(), remedies);
}

/** Typing or stepping through one control is one step for Back. @type {(name: string, value: string) => void} */
export function choose(name, value) {
  const isFurther = lastChanged === name && address.options[name];
  lastChanged = name;
  (isFurther ? adjust : go)({ [name]: value, top: undefined, ...(name === "group" ? {} : { run: undefined }) });
}

/** @type {(classes: Map<string, number>, withKinds?: boolean, ...more: Child[]) => Child} */
export function filterControls(classes, withKinds = false, ...more) {
  const { options } = address;
  folders.get("all", photosVersion(), () => api("GET", "folders"));
  /** One that has ceased to exist stays on show, so that it can be changed. */
  const list = (/** @type {string} */ name, /** @type {string} */ title, /** @type {string[][]} */ choices) => {
    const value = options[name] ?? "";
    const known = choices.some(([own]) => own === value) ? choices : [...choices, [value, value]];
    return known.length > 1 && select(title, known, value, (own) => choose(name, own));
  };
  const date = (/** @type {string} */ name, /** @type {string} */ title) => {
    // A date is typed digit by digit, and is half made until its year has four.
    const oninput = (/** @type {any} */ { target }) =>
      !target.validity.badInput && !target.value.startsWith("0") && choose(name, target.value);
    return h("label", {}, title, h("input", { type: "date", max: "9999-12-31", value: options[name], oninput }));
  };
  const indented = (folders.last ?? []).map((own) => [
    own.path,
    `${"\u2003".repeat(own.depth)}${own.name} (${own.images})`,
  ]);
  const labels = [...classes].map(([name, count]) => [name, `${name} (${count})`]);
  const count = Object.keys(chosenFilters()).length;
  const oninput = (/** @type {any} */ event) => choose("name", event.target.value);
  const unfold = () => {
    isUnfolded = !isUnfolded;
  };
  return [
    button(count ? `Filters (${count})` : "Filters", unfold, {
      class: "fold",
      "aria-expanded": isUnfolded,
      repeats: true,
    }),
    h(
      "div",
      { class: isUnfolded ? "filters unfolded" : "filters" },
      h("input", { type: "search", placeholder: "File name", "aria-label": "File name", value: options.name, oninput }),
      list("under", "Folder", [["", "All folders"], ...indented]),
      list("label", "Label", [["", "All labels"], ...labels]),
      withKinds && list("kind", "Kind", KINDS),
      date("from", "From"),
      date("to", "To"),
      more,
      options.group && button("One group ×", () => go({ group: undefined }), { title: "Show all the photos" }),
      count > 0 && button("Clear", clear, { "aria-label": "Clear every filter" }),
    ),
  ];
}
