// Flips between the copies of one group at full size, and says what each has that the other lacks.

import { address, adjust, go } from "../address.js";
import { h } from "../dom.js";
import { photos } from "../photos.js";
import { image } from "../pictures.js";
import { absolute } from "../server.js";
import { button, dialog } from "../widgets.js";
import { bytes, fileName } from "../words.js";

/** @import {Child} from "../dom.js" */
/** @import {Copies} from "../types.js" */

/** @type {Record<string, string>} */
const KINDS = {
  keep: "Keep",
  identical: "Spare: identical",
  copy: "Spare: a copy",
  variant: "Kept too",
  crop: "Crop",
  similar: "Similar",
};
let isZoomed = false;

/** The photos that a person has chosen to keep. */
export const kept = () => (address.options.keep?.split(",") ?? []).map(Number).filter(Number.isInteger);

/** @type {(group: Copies, place: number) => Child} */
export function fileFacts(group, place) {
  const [kind, size, has, lacks] = [group.kinds[place], group.sizes[place], group.has[place], group.lacks[place]];
  const line = (/** @type {string} */ title, /** @type {string[]} */ what) =>
    what?.length > 0 && h("span", {}, `${title}: ${what.join(", ")}`);
  return [
    h("span", { class: `kind ${kind}` }, KINDS[kind]),
    h("b", {}, `${size[0] ? `${size.join(" × ")}, ` : ""}${bytes(group.bytes[place])}`),
    place > 0 && [
      line(
        "Only this has",
        has.filter((what) => !lacks.includes(what)),
      ),
      line(
        "Only the first has",
        lacks.filter((what) => !has.includes(what)),
      ),
      line(
        "They differ in",
        has.filter((what) => lacks.includes(what)),
      ),
    ],
    h("small", { class: "path" }, absolute(group.paths[place])),
  ];
}

/** @type {(group: Copies, place: number, change?: typeof go) => Child} */
export function keepButton(group, place, change = go) {
  const [id, others] = [group.ids[place], kept().filter((own) => !group.ids.includes(own))];
  if (id === null || group.ids.includes(null) || ["crop", "similar"].includes(group.kind)) return undefined;
  const props = { "data-slot": `keep-${id}` };
  if (kept().includes(id)) return button("Take back my choice", () => change({ keep: others.join() }), props);
  return place > 0 && button("Keep this one", () => change({ keep: [...others, id].join() }), props);
}

/** @param {Copies[]} groups */
export function comparison(groups) {
  const id = Number(address.options.compare);
  const group = groups.find((own) => own.ids.includes(id));
  if (!group) return undefined;
  const ids = group.ids.filter((own) => own !== null);
  const flip = (/** @type {number} */ by) => () =>
    adjust({ compare: `${ids.at((ids.indexOf(id) + by) % ids.length)}` });
  const near = [-1, 0, 1].map((by) => ids.at((ids.indexOf(id) + by) % ids.length));
  // They lie over each other at one size, so a flip shows only what differs.
  const layers = ids
    .filter((own) => near.includes(own))
    .map((own) =>
      h("div", { key: own, class: own === id ? "layer shown" : "layer" }, image(photos.get(own), { full: true })),
    );
  const [width, height] = group.sizes.reduce((a, b) => (b[0] > a[0] ? b : a));
  const style = isZoomed ? { width: `${width}px`, height: `${height}px` } : { width: "100%", height: "100%" };
  const zoom = () => {
    isZoomed = !isZoomed;
  };
  const place = group.ids.indexOf(id);
  return dialog(
    "Copies",
    { class: "viewer", keys: { ArrowLeft: flip(-1), ArrowRight: flip(1) } },
    h("div", { class: "stage scrolls", tabindex: 0 }, h("div", { class: "layers", style }, layers)),
    h(
      "aside",
      {},
      h(
        "div",
        { class: "row steps" },
        button("←", flip(-1), { "aria-label": "Previous", steps: true }),
        button("→", flip(1), { "aria-label": "Next", steps: true }),
        h("small", {}, `${ids.indexOf(id) + 1} of ${ids.length}`),
      ),
      h("h2", {}, fileName(group.paths[place])),
      button("Actual size", zoom, { "aria-pressed": isZoomed, repeats: true }),
      h(
        "div",
        { class: "file" },
        fileFacts(group, place),
        keepButton(group, place, (choice) => go({ ...choice, compare: undefined })),
      ),
    ),
  );
}
