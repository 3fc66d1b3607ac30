// One of a list, large, with a way through the list.

import { address, adjust, href, lastOptions } from "./address.js";
import { NO_PICTURE } from "./asked.js";
import { h, redraw } from "./dom.js";
import { saveBar } from "./history.js";
import { giveLabel } from "./labelling.js";
import { photos } from "./photos.js";
import { absence, image, marked } from "./pictures.js";
import { absolute } from "./server.js";
import { button, dialog, facts, nameForm, notice } from "./widgets.js";
import { bytes, clock, fileName } from "./words.js";

/** @import {Child} from "./dom.js" */
/** @import {Photo, Point} from "./types.js" */

/**
 * @typedef {object} Item
 * @property {number} id
 * @property {number | null} [at] A video's second, or a page.
 * @property {number | null} [start] Where to play from, if not there.
 * @property {Point} [size]
 * @property {Child} [shapes]
 * @property {Child} [note]
 */

/**
 * @typedef {object} Items
 * @property {number} length
 * @property {(key: string) => number} find
 * @property {(place: number) => Item} at
 * @property {(place: number) => void} [onstep]
 */

/** What the address calls it. @param {Item} item */
export const itemKey = ({ id, at }) => (at == null ? `${id}` : `${id}@${at}`);

/** It asks for `more` as its end comes near. @type {(items: Item[], more?: () => void) => Items} */
export const listed = (items, more) => ({
  onstep: (place) => items.length - place < 6 && more?.(),
  length: items.length,
  find: (key) => items.findIndex((own) => itemKey(own) === key),
  at: (place) => items[place],
});

/** @type {(ids: number[], onstep: (place: number) => void) => Items} */
export const ofIds = (ids, onstep) => ({
  length: ids.length,
  find: (key) => ids.indexOf(Number.parseInt(key, 10)),
  at: (place) => ({ id: ids[place] }),
  onstep,
});

// What holds only for the item that is open.
let shown = { key: "", place: -1, isPlaying: false, cannotPlay: false, page: 0 };

/** Nothing, unless the address has a photo open. @param {Items} items */
export function viewer(items) {
  const key = address.options.open ?? "";
  if (key !== shown.key) shown = { key, place: -1, isPlaying: false, cannotPlay: false, page: 0 };
  const [id, at] = key.split("@").map(Number);
  if (!Number.isSafeInteger(id) || id < 1) return undefined;
  const place = items.find(key);
  const item = place < 0 ? { id, at } : items.at(place);
  // A photo that has just left the list, as by its label, is between its old neighbours.
  shown.place = place < 0 ? shown.place : place;
  const [before, after] = shown.place < 0 ? [-1, -1] : [shown.place - 1, shown.place + Number(place >= 0)];
  const exists = (/** @type {number} */ own) => own >= 0 && own < items.length;
  const step = (/** @type {number} */ to) => () => {
    if (!exists(to)) return;
    adjust({ open: itemKey(items.at(to)) });
    items.onstep?.(to);
  };
  for (const near of [before, after].filter(exists)) photos.get(items.at(near).id);
  const photo = photos.get(id);
  const steps = h(
    "div",
    { class: "row steps" },
    button("←", step(before), { "aria-label": "Previous", off: !exists(before), steps: true }),
    button("→", step(after), { "aria-label": "Next", off: !exists(after), steps: true }),
    place >= 0 && h("small", {}, `${(place + 1).toLocaleString()} of ${items.length.toLocaleString()}`),
  );
  const gone = photos.isGone(id) && notice("This photo is no longer in the index");
  return dialog(
    "Photo",
    { class: "viewer", keys: { ArrowLeft: step(before), ArrowRight: step(after) } },
    h("div", { class: "stage" }, gone || (photo && stage(photo, item))),
    h("aside", {}, steps, photo && about(photo, item), saveBar()),
  );
}

/** @type {(photo: Photo, item: Item) => Child} */
function stage(photo, { at, start, size, shapes }) {
  if (shown.isPlaying && !shown.cannotPlay) {
    const refuse = () => {
      shown.cannotPlay = true;
      redraw();
    };
    // A browser that knows only the sound's codec plays that alone.
    const onloadedmetadata = (/** @type {any} */ event) => event.target.videoWidth || refuse();
    const src = `api/images/${photo.id}/video#t=${start ?? at ?? 0}`;
    return h("video", { src, controls: true, autoplay: true, playsinline: true, onerror: refuse, onloadedmetadata });
  }
  if (shown.page && shown.page !== at) return image(photo, { at: shown.page, large: true });
  return shapes ? marked(photo, size ?? photo.size, { at, large: true }, shapes) : image(photo, { at, large: true });
}

/** @type {(photo: Photo, item: Item) => Child} */
function about(photo, { at, start, note }) {
  const page = shown.page || at || 1;
  const place = photo.pages ? page : (at ?? photo.time);
  const asked = { id: `${photo.id}`, at: place == null ? undefined : `${place}` };
  const anew = { ...NO_PICTURE, ...asked };
  const link = (/** @type {string} */ view, /** @type {string} */ text) =>
    h("a", { class: "button", href: href(view, { ...lastOptions(view), ...anew }) }, text);
  const turn = (/** @type {string} */ text, /** @type {number} */ to) =>
    button(text, () => Object.assign(shown, { page: to }), { off: to < 1 || to > (photo.pages ?? 1), repeats: true });
  const play = () => Object.assign(shown, { isPlaying: !shown.isPlaying });
  const from = start ?? at;
  const playing = shown.isPlaying ? "Show the frame" : from ? `Play from ${clock(from)}` : "Play";
  return [
    h("h2", {}, fileName(photo.path)),
    note && h("div", {}, note),
    photo.seconds != null && !photo.offline && button(playing, play, { class: "primary", off: shown.cannotPlay }),
    shown.cannotPlay && h("p", { role: "alert" }, "This browser cannot play this kind of video."),
    photo.pages &&
      h(
        "div",
        { class: "row" },
        turn("Page before", page - 1),
        turn("Page after", page + 1),
        `${page} of ${photo.pages}`,
      ),
    facts({
      Path: absolute(photo.path),
      Label: photo.label && `${photo.label}${photo.predicted ? " (predicted)" : ""}`,
      Date: photo.date,
      Size: `${photo.size.join(" × ")}, ${bytes(photo.bytes)}`,
      Length: photo.seconds != null && clock(photo.seconds),
      State: absence(photo),
    }),
    nameForm("Label this photo", "Label", (name) => giveLabel([photo.id], name)),
    !photo.offline &&
      h("div", { class: "row" }, link("search", "Search with this"), link("locate", "Locate a thing in it")),
  ];
}
