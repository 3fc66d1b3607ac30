// Draws the whole page from the state. A picture that is dropped or pasted anywhere starts a search.

import { address, href, lastOptions } from "./address.js";
import { askWith } from "./asked.js";
import { followHistory, undoLast } from "./changes.js";
import { h, mount } from "./dom.js";
import { historyDialog, saveBar } from "./history.js";
import { knownClasses } from "./labelling.js";
import { poll, server } from "./server.js";
import { browse } from "./views/browse.js";
import { duplicates } from "./views/duplicates.js";
import { inspect } from "./views/inspect.js";
import { label, labelKey } from "./views/label.js";
import { locate } from "./views/locate.js";
import { search } from "./views/search.js";
import { status, updateProgress } from "./views/status.js";
import { isTyping, said, waiting } from "./widgets.js";

/** @type {Record<string, () => import("./dom.js").Child>} */
const VIEWS = { browse, search, locate, inspect, label, duplicates, status };

const viewName = () => (Object.hasOwn(VIEWS, address.view) ? address.view : "browse");

function banner() {
  const { state, error } = server;
  if (error) return h("p", { class: "banner error", role: "alert" }, error.message);
  if (!state?.images || viewName() === "status") return undefined;
  const toStatus = h("a", { href: "#status" }, "See Status");
  if (state.offline.length) return h("p", { class: "banner" }, `Offline: ${state.offline.join(", ")}. `, toStatus);
  if (state.update.would_drop)
    return h("p", { class: "banner" }, "Many photos have gone, and the update waits for your word. ", toStatus);
  if (state.update.error) return h("p", { class: "banner" }, "The last update did not finish. ", toStatus);
  const kinds = viewName() === "browse" && Object.keys(state.left_out ?? {}).join(" and ");
  return kinds && h("p", { class: "banner" }, `Some ${kinds} are left out. `, toStatus);
}

function page() {
  const [name, { state }] = [viewName(), server];
  if (state?.images) followHistory();
  const links = Object.keys(VIEWS).map((own) =>
    h(
      "a",
      {
        href: href(own, lastOptions(own)),
        "aria-current": own === name ? "page" : undefined,
        onclick: () => void setTimeout(() => document.querySelector("main")?.focus()),
      },
      own[0].toUpperCase() + own.slice(1),
    ),
  );
  const brand = h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "one_jax");
  // With no photo yet, there is only the update to show.
  const content = state ? (state.images ? VIEWS[name] : status)() : !server.error && waiting("Loading…");
  return [
    h("header", {}, brand, h("nav", { "aria-label": "Views" }, links), saveBar()),
    banner(),
    h("main", { key: state?.images ? name : "status", class: name, tabindex: -1 }, content),
    state?.images && name !== "status" && state.update.running ? h("footer", {}, updateProgress()) : undefined,
    state?.images ? knownClasses() : undefined,
    historyDialog(),
    h("div", { id: "toast", role: "status" }, said.text),
  ];
}

function focusContent() {
  const content = [".query > svg", "[data-home]", "main"].map((own) => document.querySelector(own)).find(Boolean);
  /** @type {HTMLElement} */ (content).focus();
}

addEventListener("keydown", (event) => {
  // A held key would answer for photos that have not been seen.
  if (isTyping(event) || event.repeat || event.altKey) return;
  if (event.key.toLowerCase() === "z" && !event.shiftKey) {
    event.preventDefault();
    undoLast();
  } else if (document.querySelector("dialog")) return;
  else if (event.key === "g" && !event.ctrlKey && !event.metaKey) focusContent();
  else if (viewName() === "label") labelKey(event);
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  askWith(event.dataTransfer?.files);
});
addEventListener("paste", (event) => askWith(event.clipboardData?.files));
mount(/** @type {HTMLElement} */ (document.getElementById("app")), page);
poll();
