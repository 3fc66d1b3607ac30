// The photos that are the least like the others that pass the filters, with where they differ.

import { address, go, open, placeKey } from "../address.js";
import { api } from "../api.js";
import { h } from "../dom.js";
import { filterControls, filteredFailure, filterQuery } from "../filters.js";
import { classSizes } from "../labelling.js";
import { photos } from "../photos.js";
import { boxed, layer, marked } from "../pictures.js";
import { scroller } from "../places.js";
import { Resource } from "../resource.js";
import { server } from "../server.js";
import { listed, viewer } from "../viewer.js";
import { button, checkbox, notice, waiting } from "../widgets.js";
import { fileName } from "../words.js";

/** @import {Inspection} from "../types.js" */

const SHOWN = 48;
// A map is fully red at the highest score, or at this if all are low.
const LEAST_HOT = 0.15;
/** @type {Resource<(Inspection & {veil: string})[]>} */
const results = new Resource();
let runs = 0;

export function inspect() {
  const [query, { run, plain }] = [filterQuery(), address.options];
  const load = async () => withVeils(await api("GET", "oddest", { ...query, top: SHOWN }));
  const reply = run ? results.get(query, [runs, server.state?.offline], load) : undefined;
  const start = () => (run ? runs++ : go({ run: "1" }));
  const bar = h(
    "div",
    { class: "bar" },
    button("Inspect", start, { class: "primary", off: reply?.isDue }),
    filterControls(classSizes()),
    checkbox("Heat maps", !plain, (on) => go({ plain: on ? undefined : "1" })),
  );
  if (!reply) {
    const about =
      "Choose photos that should look alike with the filters, and press Inspect. Each is compared with the others.";
    return [
      bar,
      notice(
        "Find the odd ones",
        about,
        "Of more than 256, only the 256 that are the least alike as a whole are looked at closely.",
      ),
    ];
  }
  if (!reply.value || reply.isDue)
    return [
      bar,
      reply.error ? filteredFailure(reply) : waiting("Comparing the photos closely. This can take some minutes…"),
    ];
  const items = reply.value.map(({ id, score, unusual, boxes, veil }) => {
    const size = photos.get(id)?.size ?? [1, 1];
    const shapes = [!plain && layer(veil, size), unusual !== false && boxes.map(({ box }) => boxed(box, "unsure"))];
    return {
      id,
      size,
      shapes,
      note: `${unusual ? "Unusual" : unusual === null ? "Too few to judge" : "Usual"} · score ${score.toFixed(2)}`,
    };
  });
  const cards = items.map(({ id, size, shapes, note }) => {
    const photo = photos.get(id);
    const content = [marked(photo, size, {}, shapes), h("b", {}, fileName(photo?.path ?? "")), h("small", {}, note)];
    return button(content, () => open({ open: `${id}` }), { key: id, class: "card", title: photo?.path });
  });
  const title = [
    h("h2", {}, "The oddest first"),
    h("small", {}, "Red is where a photo is unlike the others. About one flawless photo in ten is called unusual."),
  ];
  const list = h("div", { class: "results" }, title, h("div", { class: "cards wide" }, cards));
  return [bar, scroller({ key: placeKey("plain"), isReady: true }, list), viewer(listed(items))];
}

/** @param {Inspection[]} found */
function withVeils(found) {
  const hottest = Math.max(LEAST_HOT, ...found.map((own) => own.score));
  return found.map((own) => {
    const surface = Object.assign(document.createElement("canvas"), {
      width: own.heat[0].length,
      height: own.heat.length,
    });
    const pixels = own.heat.flat().flatMap((heat) => [255, 30, 0, 190 * Math.min(1, Math.max(0, heat / hottest)) ** 2]);
    surface.getContext("2d")?.putImageData(new ImageData(new Uint8ClampedArray(pixels), surface.width), 0, 0);
    return { ...own, veil: surface.toDataURL() };
  });
}
