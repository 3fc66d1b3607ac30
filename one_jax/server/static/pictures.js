// A photo, a frame or a page, with what is drawn over it.

import { query } from "./api.js";
import { h, redraw } from "./dom.js";
import { photosVersion } from "./server.js";
import { clock, counted, fileName, percent } from "./words.js";

/** @import {Child, Props, Wanted} from "./dom.js" */
/** @import {Box, Photo, Point} from "./types.js" */

/** Addresses that failed, each with the state of the photos then. @type {Map<string, string>} */
const failed = new Map();

/** @type {(photo: Photo, options?: {at?: number | null, large?: boolean, full?: boolean}) => string} */
export const pictureAddress = (photo, options) =>
  `api/images/${photo.id}/thumbnail?${query({ ...options, version: photo.version + "-".repeat(+photo.offline) })}`;

/** @param {Photo} photo */
export const absence = (photo) => (photo.folder_offline ? "Drive offline" : photo.offline ? "File missing" : "");

/** @type {(photo: Photo | undefined, options: Parameters<typeof pictureAddress>[1], draw: (props: Props) => Wanted) => Wanted} */
function loaded(photo, options, draw) {
  if (!photo) return h("span", { class: "missing" });
  const address = pictureAddress(photo, options);
  if (failed.get(address) === photosVersion())
    return h("span", { class: "missing" }, absence(photo) || "Cannot be read");
  const onerror = () => {
    failed.set(address, photosVersion());
    redraw();
  };
  return draw({ address, onerror });
}

/** @type {(photo: Photo | undefined, options?: Parameters<typeof pictureAddress>[1], isLazy?: boolean) => Wanted} */
export const image = (photo, options, isLazy) =>
  loaded(photo, options, ({ address, onerror }) =>
    h("img", {
      key: address,
      loading: isLazy ? "lazy" : undefined,
      src: address,
      alt: fileName(photo?.path ?? ""),
      draggable: "false",
      onerror,
    }),
  );

/** @type {(photo: Photo | undefined, size: Point, options: Parameters<typeof pictureAddress>[1], shapes: Child) => Wanted} */
export const marked = (photo, size, options, shapes) =>
  loaded(photo, options, ({ address, onerror }) =>
    canvas(size, { "aria-label": fileName(photo?.path ?? "") }, layer(address, size, { onerror }), shapes),
  );

/** In the picture's own pixels, so that the server's corners can be drawn as they are. */
export const canvas = (/** @type {Point} */ size, /** @type {Props} */ props, /** @type {Child[]} */ ...layers) =>
  h("svg", { viewBox: `0 0 ${size.join(" ")}`, role: "img", ...props }, layers);

/** @type {(href: string, size: Point, props?: Props) => Wanted} */
export const layer = (href, [width, height], props) =>
  h("image", { key: href, href, width, height, preserveAspectRatio: "none", ...props });

/** @type {(corners: Point[] | null | undefined, kind?: string) => Child} */
export const outline = (corners, kind = "shared") =>
  corners && h("polygon", { class: kind, points: corners.join(" ") });

/** @type {(box: Box, kind?: string) => Child} */
export const boxed = ([x0, y0, x1, y1], kind = "shared") =>
  h("polygon", { class: kind, points: [x0, y0, x1, y0, x1, y1, x0, y1].join(" ") });

/** Its label, or else what is predicted for it. @type {(photo: Photo, guess?: Photo) => Child} */
export function badge(photo, guess) {
  if (photo.label && !photo.predicted) return h("span", { class: "badge" }, photo.label);
  if (photo.label) return h("span", { class: "badge accepted", title: "An accepted prediction" }, `≈ ${photo.label}`);
  if (photo.cleared) return h("span", { class: "badge none" }, "no class");
  if (guess?.unknown) return h("span", { class: "badge none" }, "unknown");
  const sure = guess?.confidence != null && h("b", {}, percent(guess.confidence));
  return guess?.classes && h("span", { class: "badge guess" }, h("span", {}, `${guess.classes[0]}?`), " ", sure);
}

/** @param {Photo} photo */
export function corner(photo) {
  const length = photo.seconds != null ? `▶ ${clock(photo.seconds)}` : photo.pages && counted(photo.pages, "page");
  const text = absence(photo) || length;
  return Boolean(text) && h("span", { class: "corner" }, text);
}
