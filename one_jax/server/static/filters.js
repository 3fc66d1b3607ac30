// Folder, label and dates, as a row of controls.

import { api, go } from "./api.js";
import { h } from "./dom.js";

export const chosenFilters = ({ under, label, after, before }) => ({ under, label, after, before });

export async function filterControls(view, state, info) {
  const change = (name) => (event) => go(view, { ...state, [name]: event.target.value });
  const select = (name, title, everything, options) =>
    h("select", { "aria-label": title, onchange: change(name) }, [["", everything], ...options].map(([value, text]) => h("option", { value, selected: value === state[name] }, text)));
  // A year is typed digit by digit, and each digit is a change.
  const date = (name, title) => h("label", {}, title, h("input", { type: "date", value: state[name], onchange: (event) => !event.target.value.startsWith("0") && change(name)(event) }));
  const folders = (await api("GET", "folders")).map((folder) => [folder.path, `${"\u2003".repeat(folder.depth)}${folder.name} (${folder.images})`]);
  const labels = Object.entries(info.classes).map(([name, count]) => [name, `${name} (${count})`]);
  return [select("under", "Folder", "All folders", folders), labels.length > 0 && select("label", "Label", "All labels", labels), date("after", "From"), date("before", "Before")];
}
