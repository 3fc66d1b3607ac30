// A photo as a tile, with an outline, and large.

import { address, api, thumbnail } from "./api.js";
import { button, bytes, facts, fileName, h, load, svg } from "./dom.js";

export function picture(photo, large = false) {
  const onerror = ({ target }) => target.replaceWith(h("span", { class: "missing" }, photo.offline ? "offline" : "cannot be read"));
  return h("img", { src: thumbnail(photo.id, large), alt: fileName(photo.path), loading: large ? "eager" : "lazy", draggable: "false", onerror });
}

// In the picture's own pixels, so that corners from the server can be drawn as they are.
export const canvas = (href, [width, height], ...shapes) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" }, svg("image", { href, width, height, preserveAspectRatio: "none" }), shapes);

export const outline = (corners) => corners && svg("polygon", { class: "shared", points: corners.join(" ") });

// `step` gives the id of the photo that many places on, if there is one.
export function openPhoto(id, step) {
  const content = h("div", { class: "large" });
  const dialog = h("dialog", { "aria-label": "Photo", onclose: () => dialog.remove() }, content, button("×", () => dialog.close(), { class: "close", "aria-label": "Close" }));
  const show = (id) =>
    load(content, "Loading…", async () => {
      const photo = await api("GET", `images/${id}`);
      const details = { Path: photo.path, Label: photo.label, Date: photo.date, Size: `${photo.size.join(" × ")}, ${bytes(photo.bytes)}`, Drive: photo.offline && "offline" };
      const actions = h("p", { class: "row" }, !photo.offline && h("a", { class: "button primary", href: address("search", { id }) }, "Search with this photo"), step && button("←", () => move(-1), { "aria-label": "Previous" }), step && button("→", () => move(1), { "aria-label": "Next" }));
      return [h("div", { class: "stage" }, picture(photo, true)), h("aside", {}, h("h2", {}, fileName(photo.path)), facts(details), actions)];
    });
  const move = async (by) => {
    const next = await step?.(by);
    if (next != null) show(next);
    dialog.querySelector(".close").focus();
  };
  dialog.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") move(event.key === "ArrowLeft" ? -1 : 1);
  });
  document.body.append(dialog);
  dialog.showModal();
  show(id);
}
