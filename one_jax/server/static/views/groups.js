// The collection as groups of like photos, each of which can be named in one step.

import { href, placeKey } from "../address.js";
import { api } from "../api.js";
import { h } from "../dom.js";
import { chosenFilters, filteredFailure, nothingPasses, viewQuery } from "../filters.js";
import { labelTheRest } from "../labelling.js";
import { photos } from "../photos.js";
import { image } from "../pictures.js";
import { scroller } from "../places.js";
import { Resource } from "../resource.js";
import { photosVersion, server } from "../server.js";
import { nameForm, waiting } from "../widgets.js";
import { counted } from "../words.js";

const SAMPLES = 6;
/** @type {Resource<number[][]>} */
const found = new Resource();
let version = "";

export function groups() {
  const query = { ...viewQuery(), group: undefined };
  // They would be shuffled at each commit of an update.
  if (!server.state?.update.running) version = photosVersion();
  const reply = found.get(query, version, () => api("GET", "groups", query));
  if (!reply.value) return reply.error ? filteredFailure(reply) : waiting("Sorting the photos into groups…");
  if (!reply.value.length) return nothingPasses();
  const hint =
    "Each group shows its photos from the most typical to the least. A name goes to those that have no label yet.";
  return scroller(
    { key: placeKey(), isReady: true },
    h("small", {}, hint),
    h("div", { class: "groups" }, reply.value.map(card)),
  );
}

/** @param {number[]} ids */
function card(ids) {
  const count = Math.min(SAMPLES, ids.length);
  const samples = Array.from({ length: count }, (_, n) =>
    photos.get(ids[Math.round((n * (ids.length - 1)) / (count - 1)) || 0]),
  );
  const labels = samples.map((own) => own?.label).filter(Boolean);
  const names = [...new Set(labels)].join(", ");
  const isNamed = labels.length === count && names === labels[0];
  const link = href("label", { ...chosenFilters(), group: `${ids[0]}` });
  const title = `Open this group of ${counted(ids.length, "photo")}`;
  return h(
    "article",
    { class: "panel", key: ids[0] },
    h(
      "a",
      { class: "samples", href: link, title, "aria-label": title },
      samples.map((own) => h("span", {}, image(own, {}, true))),
    ),
    h(
      "div",
      { class: "row spread" },
      h("b", {}, counted(ids.length, "photo")),
      names &&
        h(
          "span",
          { class: isNamed ? "kind keep" : "kind" },
          isNamed ? names : `${labels.length} of these ${count}: ${names}`,
        ),
    ),
    nameForm("Name this group", "Name", (name) => labelTheRest(ids, name)),
  );
}
