// The picture that a search or a thing is asked by, and the box that is drawn on it.

import { address, go, lastOptions, visit } from "./address.js";
import { api, Failure, request } from "./api.js";
import { h, redraw } from "./dom.js";
import { boxed, canvas, layer, pictureAddress } from "./pictures.js";
import { Resource } from "./resource.js";
import { recall, remember } from "./uploads.js";
import { button, say } from "./widgets.js";
import { fileName } from "./words.js";

/** @import {Child} from "./dom.js" */
/** @import {Box, Point} from "./types.js" */
/** @typedef {{name: string, href: string, size: Point, file?: File}} Asked */

const [LEAST_DRAG, MOST_BYTES, KEY_STEPS] = [8, 2 ** 26, 20];
export const NO_PICTURE = Object.fromEntries(
  ["id", "at", "upload", "box", "top", "yes", "no", "likely"].map((own) => [own, undefined]),
);
/** @type {Resource<Asked>} */
const pictures = new Resource();
/** A box that has not been asked with yet. @type {{of?: string, box?: Box, start?: PointerEvent, byTouch?: boolean}} */
let draft = {};

/** The words and the filters stay. @param {FileList | null | undefined} files */
export async function askWith(files) {
  const [file, ...others] = files ?? [];
  if (!file) return;
  if (file.size > MOST_BYTES) return say(`${file.name} is larger than 64 MB. Choose a smaller picture or clip.`);
  if (others.length) say(`One picture at a time: this is for ${file.name}, and not the other ${others.length}.`);
  const view = address.view === "locate" ? "locate" : "search";
  await remember(file).then(
    (key) => visit(view, { ...lastOptions(view), ...NO_PICTURE, upload: `${key}` }),
    () => say(`${file.name} could not be opened.`),
  );
}

export function chooser() {
  const onchange = (/** @type {any} */ { target }) =>
    askWith(target.files).then(() => Object.assign(target, { value: "" }));
  return [h("input", { type: "file", id: "chooser", hidden: true, onchange }), chooseButton()];
}

export const chooseButton = (props = {}) =>
  button("Choose a picture", () => document.getElementById("chooser")?.click(), props);

/** Undefined if the address names none. */
export function askedPicture() {
  const { id, at, upload } = address.options;
  return id || upload
    ? pictures.get([id, at, upload], 0, () => (upload ? uploaded(upload) : indexed(id, at)))
    : undefined;
}

/** @type {(id?: string, at?: string) => Promise<Asked>} */
async function indexed(id, at) {
  const photo = await api("GET", `images/${Number(id)}`);
  // Each page has its own size.
  const reply = await request("GET", `images/${photo.id}/thumbnail`, { at, large: true });
  const href = pictureAddress(photo, { at: at ? Number(at) : undefined, large: true });
  return { name: fileName(photo.path), href, size: sizeOf(reply) ?? photo.size };
}

/** @type {(key: string) => Promise<Asked>} */
async function uploaded(key) {
  const file = await recall(key);
  const reply = await request("POST", "preview", {}, file).catch((error) => {
    throw new Failure(error.message.replace("the picture", file.name), error.mayPass);
  });
  return { name: file.name, file, href: URL.createObjectURL(await reply.blob()), size: sizeOf(reply) ?? [1, 1] };
}

/** @param {Response} reply */
const sizeOf = (reply) => /** @type {Point | undefined} */ (reply.headers.get("X-Size")?.split(",").map(Number));

/** The address's box, within the picture and the right way round. @param {Asked | undefined} asked */
export function askedBox(asked) {
  const given = address.options.box?.split(",").map(Number);
  return asked && given?.length === 4 && given.every(Number.isFinite) ? fitted(given, asked.size) : undefined;
}

/** @type {(corners: number[], size: Point) => Box} */
function fitted(corners, size) {
  const [[x0, x1], [y0, y1]] = [0, 1].map((axis) => {
    const [a, b] = [corners[axis], corners[axis + 2]].map(Math.round).sort((x, y) => x - y);
    const near = Math.max(0, Math.min(a, size[axis] - 1));
    return [near, Math.max(near + 1, Math.min(b, size[axis]))];
  });
  return [x0, y0, x1, y1];
}

/** @type {(asked: Asked, shapes: Child, hint: string) => Child} */
export function askedPane(asked, shapes, hint) {
  const [{ size }, of] = [asked, `${asked.href} ${address.options.box}`];
  if (draft.of !== of) draft = { of, box: askedBox(asked) };
  const ask = () => go({ box: draft.box?.join(","), top: undefined });
  /** @type {(event: PointerEvent, surface: SVGSVGElement) => Point} */
  const place = (event, surface) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(surface.getScreenCTM()?.inverse());
    return [x, y];
  };
  const cancel = () => {
    draft = {};
    redraw();
  };
  const props = {
    tabindex: 0,
    role: "application",
    class: draft.byTouch ? "drawing" : undefined,
    "aria-label": "The picture. Arrows move a box, with Shift they size it, and Enter uses it.",
    onpointerdown(/** @type {any} */ event) {
      // A finger scrolls, unless it was asked to draw.
      if (event.button || (event.pointerType === "touch" && !draft.byTouch)) return;
      draft.start = event;
      event.currentTarget.setPointerCapture(event.pointerId);
    },
    onpointermove(/** @type {any} */ event) {
      if (!draft.start) return;
      draft.box = fitted(
        [draft.start, event].flatMap((own) => place(own, event.currentTarget)),
        size,
      );
      redraw();
    },
    onpointerup(/** @type {PointerEvent} */ event) {
      if (!draft.start) return;
      const sides = [event.clientX - draft.start.clientX, event.clientY - draft.start.clientY].map(Math.abs);
      const isWithin = draft.box && draft.box[2] - draft.box[0] > 1 && draft.box[3] - draft.box[1] > 1;
      if (Math.min(...sides) >= LEAST_DRAG && isWithin) ask();
      cancel();
    },
    onpointercancel: cancel,
    onkeydown(/** @type {KeyboardEvent} */ event) {
      const arrow = ["ArrowLeft", "ArrowUp", "ArrowRight", "ArrowDown"].indexOf(event.key);
      if (event.key === "Enter") ask();
      if (event.key === "Escape") cancel();
      if (arrow < 0 || event.altKey) return;
      event.preventDefault();
      draft.box = nudged(draft.box, size, arrow % 2, arrow < 2 ? -1 : 1, event.shiftKey);
      redraw();
    },
  };
  const byTouch = () => Object.assign(draft, { byTouch: !draft.byTouch });
  return [
    canvas(size, props, layer(asked.href, size), shapes, draft.box && boxed(draft.box, "asked")),
    h(
      "div",
      { class: "row" },
      button("Draw a box", byTouch, { class: "touch", "aria-pressed": Boolean(draft.byTouch) }),
      address.options.box && button("Remove the box", () => go({ box: undefined, top: undefined })),
      button("Remove the picture", () => go(NO_PICTURE)),
    ),
    h("small", {}, asked.name, !address.options.box && ` · ${hint}`),
  ];
}

/** @type {(box: Box | undefined, size: Point, axis: number, way: number, sizing: boolean) => Box} */
function nudged(box, size, axis, way, sizing) {
  const next = box ? [...box] : [0.25, 0.25, 0.75, 0.75].map((share, place) => share * size[place % 2]);
  const [near, far, step] = [next[axis], next[axis + 2], size[axis] / KEY_STEPS];
  const by = Math.max(sizing ? Math.min(0, near + step - far) : -near, Math.min(way * step, size[axis] - far));
  next[axis] += sizing ? 0 : by;
  next[axis + 2] += by;
  return fitted(next, size);
}
