import { api } from "./api.js";
import { change, inTurn, isSaving, lastChange, saving, undo } from "./changes.js";
import { button, counted, fileName, h, isTyping, load, notice, percent, put, putAround, toast } from "./dom.js";
import { chosenFilters, filterControls } from "./filters.js";
import { Grid } from "./grid.js";
import { picture } from "./photo.js";

export async function label(state, info, signal) {
  const [classes, reviewed, known] = [h("div", { class: "classes" }), h("div", { class: "review" }), h("datalist", { id: "known" })];
  const name = h("input", { list: "known", placeholder: "Name of a class", "aria-label": "Name of a class", required: true, maxlength: 1000 });
  const [apply, remove, undoing] = [h("button", { class: "primary" }), button("Remove label", () => labelSelected(null)), button("Undo", undo)];
  const grid = new Grid({ ...chosenFilters(state), predict: true }, { onchoose: select }, signal);
  const skipped = new Set();
  // The last name typed on a card, by photo, in case its save fails.
  let typed = {};

  async function select(photo, place, from) {
    if (from === place && grid.selected.delete(photo.id)) return showControls();
    for (let next = Math.min(place, from); next <= Math.max(place, from); next++) grid.selected.add((await grid.photo(next)).id);
    showControls();
  }

  function showControls() {
    put(apply, grid.selected.size ? `Label ${counted(grid.selected.size, "photo")}` : "Select photos");
    apply.disabled = remove.disabled = !grid.selected.size;
    undoing.disabled = !lastChange();
    grid.mark();
  }

  // The card is about to go, and its choices may no longer hold. Nor may those of one that is on its way.
  function showSaving() {
    reviewed.turn = null;
    for (const control of reviewed.querySelectorAll("button, input")) control.disabled = true;
    showControls();
  }

  async function refresh() {
    showControls();
    grid.reload();
    await api("GET", "info").then(showClasses, (error) => toast(error.message));
    showReview();
  }

  // A change that changed nothing has no step.
  const undoer = ({ step }) => () => step && api("POST", "undo", { step });
  const give = async (ids, text) => undoer(await api("PUT", "labels", {}, Object.fromEntries(ids.map((id) => [id, text]))));

  function accept(photo, text) {
    grid.selected.delete(photo.id);
    change(() => give([photo.id], text));
  }

  function labelSelected(text) {
    const ids = [...grid.selected];
    grid.selected.clear();
    change(() =>
      give(ids, text).catch((error) => {
        // A newer selection is meant for another label.
        if (!grid.selected.size) ids.forEach((id) => grid.selected.add(id));
        throw error;
      }),
    );
  }

  function rename(old, to) {
    change(async () => {
      // An earlier change may have made the class since the list was drawn.
      const merges = Object.hasOwn((await api("GET", "info")).classes, to);
      const saved = await api("POST", "classes/merge", {}, { old, new: to });
      toast(merges ? `Merged ${old} into ${to}.` : `Renamed ${old} to ${to}.`);
      return undoer(saved);
    });
  }

  function showClasses({ classes: sizes }) {
    put(known, Object.keys(sizes).map((value) => h("option", { value })));
    const rows = Object.entries(sizes).map(([old, count]) => {
      const onchange = ({ target }) => rename(old, target.value.trim());
      return h("label", { class: "row" }, h("input", { value: old, list: "known", "aria-label": `Rename ${old}`, onchange }), h("small", {}, count.toLocaleString()));
    });
    // A field that is taken away while it is being edited would send its half-typed name.
    const edited = classes.contains(document.activeElement) ? document.activeElement : null;
    const place = Object.keys(sizes).indexOf(edited?.defaultValue);
    if (place >= 0) {
      edited.nextSibling.replaceWith(rows[place].lastChild);
      rows[place] = edited.parentNode;
    }
    putAround(classes, rows[place], h("h3", {}, "Classes"), ...rows, h("small", {}, rows.length ? "Edit a name to rename its class. Give it another's name to merge them." : "None yet."));
  }

  function showReview() {
    if (isSaving()) return;
    load(reviewed, !reviewed.firstChild && "Predicting…", async () => {
      const found = await api("GET", "review", { limit: Math.min(1000, skipped.size + 1) });
      const next = found.images.find((photo) => !skipped.has(photo.id));
      if (found.unlabelled === null) return notice("Name two classes", "Select a few photos of each. The rest then get predictions.");
      const accuracy = found.accuracy !== null && h("p", { class: "accuracy" }, h("b", {}, percent(found.accuracy)), ` of ${counted(found.tested, "example")} are right when left out`);
      return [accuracy, next ? reviewCard(next, found.unlabelled) : notice("Nothing is left to review")];
    });
  }

  function reviewCard(photo, left) {
    const other = h("input", { list: "known", placeholder: "Another class", "aria-label": "Another class", required: true, value: typed[photo.id] });
    const onsubmit = (event) => {
      event.preventDefault();
      typed = { [photo.id]: other.value };
      accept(photo, other.value);
    };
    const choices = photo.classes.map((text, n) => button([h("kbd", {}, `${n + 1}`), text, n === 0 && photo.confidence !== null && ` ${percent(photo.confidence)}`], () => accept(photo, text), { class: n ? null : "primary", "aria-keyshortcuts": n + 1 }));
    const skip = button([h("kbd", {}, "S"), "Skip"], () => inTurn(() => skipped.add(photo.id)), { "aria-keyshortcuts": "s" });
    return h("div", { class: "candidate" }, h("h3", {}, `Least certain of ${left.toLocaleString()}`), h("div", { class: "stage", title: photo.path }, picture(photo, true)), h("small", {}, fileName(photo.path)),
      h("div", { class: "row" }, choices, skip), h("form", { class: "row", onsubmit }, h("kbd", {}, "C"), other));
  }

  function shortcut(event) {
    if (isTyping(event)) return event.key === "Escape" && event.target.blur();
    const key = event.key.toLowerCase();
    const offered = [...reviewed.querySelectorAll("button")].find((choice) => choice.getAttribute("aria-keyshortcuts") === key);
    // A held key would answer for photos that have not been seen.
    if (event.repeat) return;
    if (key === "z") undo();
    else if (event.ctrlKey || event.metaKey || event.altKey) return;
    else if (offered) offered.click();
    else if (key === "c") reviewed.querySelector("input")?.focus();
    else if (key === "l") name.focus();
    else return;
    event.preventDefault();
  }

  const onsubmit = (event) => {
    event.preventDefault();
    labelSelected(name.value);
    grid.element.focus();
  };
  addEventListener("keydown", shortcut, { signal });
  saving.addEventListener("begin", showSaving, { signal });
  saving.addEventListener("end", refresh, { signal });
  showControls();
  showClasses(info);
  showReview();
  const [folder] = await filterControls("label", state, info);
  return [
    h("div", { class: "bar" }, h("form", { class: "row", onsubmit }, name, known, apply), remove, undoing, folder, h("a", { class: "button count", href: "api/labels.csv", download: true }, "Export CSV")),
    h("div", { class: "split" }, h("aside", {}, reviewed, classes), grid.element),
  ];
}
