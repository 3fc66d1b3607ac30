import { address, adjust } from "../address.js";
import { request } from "../api.js";
import { allSaved } from "../changes.js";
import { h, redraw } from "../dom.js";
import { choose, filterControls, viewQuery } from "../filters.js";
import { acceptPredictions, classSizes, giveLabel } from "../labelling.js";
import { button, download, nameForm, say, select } from "../widgets.js";
import { counted } from "../words.js";
import { PhotoList } from "./browse.js";
import { classes } from "./classes.js";
import { review, reviewKey } from "./review.js";

const SHOWN = [
  ["", "Labelled or not"],
  ["unlabelled", "Unlabelled"],
  ["labelled", "Labelled"],
  ["accepted", "Predicted and accepted"],
  ["unknown", "Like no class"],
  ["cleared", "Marked as of no class"],
];
const ORDERS = [
  ["", "Newest first"],
  ["surest", "Surest prediction first"],
  ["doubtful", "Least sure first"],
];
const list = new PhotoList();
/** @type {Set<number>} */
const selected = new Set();
/** The photos that pass the filters now. @type {number[] | undefined} */
let listed;
/** @type {(id: number) => boolean} */
let mayHaveLeft = () => false;

export function label() {
  const shown = list.draw(selected);
  // What cannot be seen under these filters is not labelled.
  if (shown.ids && shown.ids !== listed && selected.size) {
    const passing = new Set(shown.ids);
    for (const id of selected) if (!passing.has(id)) selected.delete(id);
  }
  [listed, mayHaveLeft] = [shown.ids, shown.mayHaveLeft];
  const [{ options }, sizes] = [address, classSizes()];
  const predicted = [
    ["", "Any prediction"],
    ...[...new Set([...sizes.keys(), options.predicted ?? ""])].filter(Boolean).map((own) => [own, `${own}?`]),
  ];
  const narrowing = [
    select("Show", SHOWN, options.show, (value) => choose("show", value)),
    predicted.length > 1 && select("Prediction", predicted, options.predicted, (value) => choose("predicted", value)),
    select("Order", ORDERS, options.order, (value) => choose("order", value)),
  ];
  const off = !selected.size || !shown.ids;
  const toSelected = (/** @type {(ids: number[]) => void} */ act) => {
    act([...selected]);
    selected.clear();
    list.grid.focus();
  };
  const give = (/** @type {string | null} */ name) => toSelected((ids) => giveLabel(ids, name));
  const action = selected.size ? `Label ${counted(selected.size, "photo")}` : "Label";
  const actions = h(
    "div",
    { class: selected.size ? "bar actions chosen" : "bar actions" },
    nameForm("Name of a class", action, give, { id: "name", off, onkeydown: leave }),
    button(selected.size ? "Select none" : "Select all", selected.size ? () => selected.clear() : selectAll, {
      class: "all",
    }),
    button("Accept predictions", () => toSelected(acceptPredictions), { off }),
    button("No class", () => give(null), { off, title: "Take their labels away, and do not ask about them again" }),
    shown.count,
  );
  const tab = (/** @type {string} */ text, /** @type {string | undefined} */ pane) =>
    button(text, () => adjust({ pane }), { "aria-pressed": pane === options.pane });
  const tabs = h("div", { class: "tabs small-only" }, tab("Photos", undefined), tab("Review", "review"));
  const exporting = button("Export CSV", exportLabels, { class: "export" });
  return [
    h("div", { class: "bar" }, tabs, filterControls(sizes, false, narrowing, shown.jumper), exporting),
    h(
      "div",
      { class: options.pane ? "panes reviewing" : "panes" },
      h("aside", {}, review(), classes()),
      h("div", { class: "column" }, actions, shown.content),
    ),
    shown.large,
  ];
}

function selectAll() {
  for (const id of listed ?? []) if (!mayHaveLeft(id)) selected.add(id);
}

/** @param {KeyboardEvent} event */
function leave(event) {
  if (event.key === "Escape") list.grid.focus();
}

async function exportLabels() {
  const query = viewQuery();
  await allSaved();
  await request("GET", "labels.csv", query).then(
    async (reply) => download("labels.csv", await reply.blob()),
    (error) => say(`Nothing was exported. ${error.message}`),
  );
}

/** @param {KeyboardEvent} event */
export function labelKey(event) {
  const [key, isCommand] = [event.key.toLowerCase(), event.ctrlKey || event.metaKey];
  if (isCommand && key === "a") selectAll();
  else if (isCommand) return;
  else if (key === "escape") selected.clear();
  else if (key === "l") document.getElementById("name")?.focus();
  else if (!reviewKey(key)) return;
  event.preventDefault();
  redraw();
}
