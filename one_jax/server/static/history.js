// Says what was done and whether it is saved, and lists the steps to undo or restore.

import { address, open } from "./address.js";
import { changes, dismiss, lastStanding, progress, retry, toggle, undoLast } from "./changes.js";
import { h } from "./dom.js";
import { button, dialog, notice } from "./widgets.js";
import { counted, moment } from "./words.js";

export function saveBar() {
  const [{ last, waiting, failed }, next] = [progress, lastStanding()];
  const state = waiting ? `Saving${waiting > 1 ? ` ${waiting}` : ""}…` : last?.save && !last.error ? "Saved." : "";
  const summary = last ? !last.error && last.summary : next && `Last: ${next.summary}`;
  return h(
    "div",
    { class: "saving" },
    h("p", { role: "status", title: summary }, state && h("b", {}, state), " ", summary),
    button("Undo", undoLast, {
      off: !next,
      title: next && `Undo: ${next.summary}`,
      "aria-keyshortcuts": "z",
      repeats: true,
    }),
    !["open", "compare", "history"].some((name) => address.options[name]) &&
      button("History", () => open({ history: "1" })),
    failed.length > 0 && unsaved(failed),
  );
}

/** @param {import("./changes.js").Change[]} failed */
function unsaved(failed) {
  const [{ summary, error }, others] = [failed[0], failed.length - 1];
  const title = failed.some((own) => own.error?.isUnanswered) ? "Not known to be saved: " : "Not saved: ";
  const wanted = failed.filter((own) => own.of || own.stands);
  const text = `${summary}${others ? `, and ${counted(others, "other change")}` : ""}. ${error?.message}`;
  return h(
    "div",
    { class: "row unsaved", role: "alert", title: failed.map((own) => own.summary).join("\n") },
    h("span", {}, h("b", {}, title), text),
    wanted.length > 0 && button("Try again", () => wanted.forEach(retry)),
    button(others ? "Forget them" : "Forget it", () => failed.forEach(dismiss)),
  );
}

export function historyDialog() {
  if (!address.options.history) return undefined;
  const rows = changes.map((change, place) =>
    h(
      "li",
      { key: place, class: change.stands ? "row spread" : "row spread undone" },
      h("span", {}, change.summary, " ", h("small", {}, change.time && moment(change.time))),
      button(change.stands ? "Undo" : "Restore", () => toggle(change)),
    ),
  );
  const list = rows.length ? h("ol", {}, rows.reverse()) : notice("Nothing has been changed yet");
  return dialog("History", { class: "history" }, h("h2", {}, "History"), list, saveBar());
}
