import { api } from "./api.js";
import { button, bytes, counted, facts, h, put, toast } from "./dom.js";

const POLL_MILLISECONDS = 500;
const LISTED_FILES = 500;

export function status(_, info, signal) {
  const [summary, progress] = [h("div", {}, described(info)), h("div", { "aria-live": "polite" })];
  const start = button("Update now", () => follow("POST"), { class: "primary" });

  async function follow(method) {
    try {
      const update = await api(method, "update");
      start.disabled = update.running;
      put(progress, outcome(update));
      if (update.running) setTimeout(() => signal.aborted || follow("GET"), POLL_MILLISECONDS);
      else if (update.result) put(summary, described(await api("GET", "info")));
    } catch (error) {
      toast(error.message);
    }
  }

  follow("GET");
  return h("div", { class: "results narrow" }, h("article", { class: "panel" }, h("div", { class: "row spread" }, h("h3", {}, "Take in new and changed photos"), start), progress), summary);
}

function outcome({ running, action, done, total, result, error }) {
  if (running) return [h("progress", total ? { value: done, max: total } : {}), h("small", {}, total ? `${action}: ${done} of ${total}` : action)];
  if (error) return h("p", { class: "error", role: "alert" }, error);
  const changes = ["described", "renamed", "relabelled", "dropped", "repaired"].filter((name) => result?.[name]).map((name) => `${result[name]} ${name}`);
  return result && h("p", {}, `Done: ${changes.join(", ") || "nothing changed"}.`);
}

function described(info) {
  const panel = (title, ...content) => h("article", { class: "panel" }, h("h3", {}, title), ...content);
  const roots = info.roots.map((root) =>
    h("p", { class: "row spread" }, h("span", { class: "path" }, root.folder), h("span", {}, `${counted(root.images, "photo")} `, h("span", { class: root.online ? "kind keep" : "kind" }, root.online ? "Online" : "Offline"))));
  const skipped = Object.entries(info.skipped);
  return [
    panel("Folders", roots),
    panel("Index", facts({
      Photos: info.images.toLocaleString(),
      Labelled: info.labelled.toLocaleString(),
      Classes: Object.keys(info.classes).length.toLocaleString(),
      Preset: `${info.preset}, by ${info.recipe.backbone}`,
      Words: info.text ? "yes" : "no",
      "On disk": bytes(info.disk_bytes),
    })),
    panel(skipped.length ? `${counted(skipped.length, "file")} skipped` : "No file was skipped", skipped.slice(0, LISTED_FILES).map(([path, reason]) => h("p", { class: "path" }, path, h("br"), h("small", {}, reason)))),
  ];
}
