// The classes, each of which can be renamed or merged into another.

import { address } from "../address.js";
import { h, redraw } from "../dom.js";
import { classSizes, renameClass } from "../labelling.js";

/** Names that are being edited. @type {Map<string, string>} */
const drafts = new Map();

export function classes() {
  const sizes = classSizes(address.options);
  const rows = [...sizes].map(([old, count]) => {
    const name = (drafts.get(old) ?? old).trim().replace(/\s+/g, " ");
    const edit = (/** @type {string | undefined} */ text) => {
      if (text === undefined) drafts.delete(old);
      else drafts.set(old, text);
      redraw();
    };
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      if (name && name !== old) renameClass(old, name);
      edit(undefined);
    };
    const field = h("input", {
      value: drafts.get(old) ?? old,
      maxlength: 1000,
      "aria-label": `Rename ${old}`,
      oninput: (/** @type {any} */ event) => edit(event.target.value),
      onkeydown: (/** @type {KeyboardEvent} */ event) => event.key !== "Escape" || edit(undefined),
    });
    const action = name && name !== old && h("button", { class: "primary" }, sizes.has(name) ? "Merge" : "Rename");
    return h(
      "form",
      { key: old, class: "row name", onsubmit },
      field,
      action || h("small", {}, count.toLocaleString()),
    );
  });
  const hint = rows.length
    ? "Edit a name and press Enter to rename its class. Give it another's name to merge them."
    : "None yet.";
  return h("div", { class: "classes" }, h("h3", {}, "Classes"), rows, h("small", {}, hint));
}
