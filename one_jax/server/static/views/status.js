import { api, plain } from "../api.js";
import { h } from "../dom.js";
import { scroller } from "../places.js";
import { Resource } from "../resource.js";
import { labelsVersion, poll, server } from "../server.js";
import { button, facts, failure, say } from "../widgets.js";
import { bytes, counted, moment } from "../words.js";

/** @import {Child} from "../dom.js" */
/** @import {Update} from "../types.js" */

const LISTED_FILES = 500;
const COUNTS = {
  described: "taken in",
  renamed: "renamed",
  relabelled: "relabelled",
  dropped: "removed",
  repaired: "repaired",
};
const GAINS = ["described_for_text", "given_details", "given_patches"];
/** @type {Resource<any>} */
const infos = new Resource();

/** @param {import("../api.js").Query} options */
async function update(options = {}) {
  if (server.state) server.state.update = { running: true, action: "starting" };
  await api("POST", "update", options).catch((error) => say(error.message));
  poll();
}

export function updateProgress() {
  const { action, done, total } = server.state?.update ?? {};
  const text = total ? `${action}: ${done?.toLocaleString()} of ${total.toLocaleString()}` : action;
  return [h("progress", total ? { key: "known", value: done, max: total } : {}), h("small", {}, text)];
}

export function status() {
  const state = server.state;
  if (!state) return undefined;
  const isRunning = state.update.running;
  const version = [labelsVersion(), state.updated, isRunning];
  const reply = state.images || !isRunning ? infos.get("all", version, () => api("GET", "info")) : undefined;
  const when = state.updated ? `The last update ran on ${moment(state.updated)}.` : "No update is on record.";
  const title = state.images ? "Take in new and changed photos" : "There are no photos in the index yet";
  const start = button("Update now", () => update(), { class: "primary", off: isRunning });
  const updating = panel(
    h("div", { class: "row spread" }, h("h3", {}, title), start),
    h("small", {}, when, state.watching && " Changes to the files are taken in by themselves."),
    h("div", { class: "outcome", "aria-live": "polite" }, isRunning ? updateProgress() : outcome(state.update)),
  );
  const rest = reply?.value ? described(reply.value, isRunning) : state.images > 0 && reply?.error && failure(reply);
  return scroller({ key: "status", isReady: true }, h("div", { class: "results narrow" }, updating, rest));
}

/** @type {(...content: Child[]) => Child} */
const panel = (...content) => h("article", { class: "panel" }, content);

/** @param {Update} last */
function outcome({ result, error, would_drop: drop, newly_skipped: skipped }) {
  if (drop) {
    const warning = `${counted(drop, "photo")} in the index ${drop === 1 ? "is" : "are"} no longer in the folder, so nothing was changed. `;
    const advice =
      "If a drive is away, bring it back and update. If you removed them, take them out of the index too. Their labels are kept.";
    return [
      h("p", { role: "alert" }, warning, advice),
      button(`Take ${counted(drop, "photo")} out`, () => update({ drop }), { class: "danger" }),
    ];
  }
  if (error?.includes("'videos' extra")) {
    return h(
      "p",
      { class: "error", role: "alert" },
      "Videos need a part of one_jax that is not installed: its “videos” extra.",
    );
  }
  if (error) return h("p", { class: "error", role: "alert" }, plain(error));
  if (!result) return undefined;
  const counts = Object.entries(COUNTS).map(
    ([name, text]) => result[name] && `${result[name].toLocaleString()} ${text}`,
  );
  const gained = Math.max(...GAINS.map((name) => result[name])) - result.described;
  const parts = [
    ...counts,
    gained > 0 && `${gained.toLocaleString()} described further`,
    skipped && `${skipped} could not be read`,
  ];
  return h("p", {}, `Done: ${parts.filter(Boolean).join(", ") || "nothing changed"}.`);
}

/** @type {(info: any, isRunning: boolean) => Child} */
function described(info, isRunning) {
  const row = (/** @type {Child} */ left, /** @type {Child} */ right) =>
    h("div", { class: "row spread" }, h("span", { class: "path" }, left), right);
  const offer = (/** @type {string} */ text, /** @type {string} */ name) =>
    button(text, () => update({ [name]: true }), { off: isRunning });
  const roots = info.roots.map((/** @type {any} */ root) =>
    row(
      root.folder,
      h(
        "span",
        {},
        `${counted(root.images, "photo")} `,
        h("span", { class: root.online ? "kind keep" : "kind" }, root.online ? "Online" : "Offline"),
      ),
    ),
  );
  const skipped = /** @type {[string, string][]} */ (Object.entries(info.skipped));
  const others = Object.entries(info.unsupported).filter(
    ([suffix]) => !/^\.(mp4|m4v|mov|3gp|mkv|webm|avi|mts|m2ts|pdf)$/.test(suffix),
  );
  const { videos, documents } = info.left_out;
  const leftOut = [
    videos && row(counted(videos, "video"), offer("Take in videos", "videos")),
    documents &&
      row(
        `${counted(documents, "document")}: PDFs, and the further pages of TIFFs`,
        offer("Take in documents", "documents"),
      ),
    others.length > 0 &&
      row(`Files of other kinds: ${others.map(([suffix, count]) => `${count} ${suffix}`).join(", ")}`, undefined),
    info.exclude.length > 0 && row(`Whatever matches ${info.exclude.join(", ")}, as you asked`, undefined),
    ...skipped
      .slice(0, LISTED_FILES)
      .map(([path, reason]) => h("p", { class: "path" }, path, h("br"), h("small", {}, plain(reason)))),
    skipped.length > LISTED_FILES &&
      h("small", {}, `And ${counted(skipped.length - LISTED_FILES, "more file")} that could not be read.`),
  ];
  const waiting = info.waiting_labels
    .slice(0, LISTED_FILES)
    .map((/** @type {any} */ own) => row(own.path, h("span", { class: "kind" }, own.label)));
  return [
    panel(h("h3", {}, "Folders"), roots),
    panel(
      h("h3", {}, "Index"),
      facts({
        Files: info.images.toLocaleString(),
        Videos: info.videos > 0 && info.videos.toLocaleString(),
        Documents: info.documents > 0 && info.documents.toLocaleString(),
        Labelled: `${info.labelled.toLocaleString()}, with ${counted(Object.keys(info.classes).length, "label")}`,
        Preset: `${info.preset}, by ${info.recipe.backbone}`,
        "On disk": bytes(info.disk_bytes),
      }),
      info.images > 0 &&
        !info.text &&
        row(
          "Searching by words needs a download of 1.5 GB, and reads every photo again.",
          offer("Turn on words", "text"),
        ),
      info.images > 0 &&
        !info.patches &&
        row("Locating things reads every photo again.", offer("Turn on locating", "patches")),
    ),
    panel(
      h("h3", {}, leftOut.some(Boolean) ? "Left out" : "Nothing is known to be left out"),
      leftOut.map((own) => own || undefined),
    ),
    waiting.length > 0 && panel(h("h3", {}, "Labels that wait for their photos"), waiting),
  ];
}
