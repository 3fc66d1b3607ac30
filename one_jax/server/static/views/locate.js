// Box a thing, see it in other photos, and mark results right or wrong to improve them.

import { address, go, open, placeKey } from "../address.js";
import { api } from "../api.js";
import { askedBox, askedPane, askedPicture, chooseButton, chooser, NO_PICTURE } from "../asked.js";
import { h } from "../dom.js";
import { filterControls, filteredFailure, filterQuery } from "../filters.js";
import { classSizes, giveLabel } from "../labelling.js";
import { photos } from "../photos.js";
import { boxed, marked } from "../pictures.js";
import { scroller } from "../places.js";
import { Resource } from "../resource.js";
import { absolute, photosVersion, server } from "../server.js";
import { itemKey, listed, viewer } from "../viewer.js";
import { button, checkbox, download, failure, nameForm, notice, waiting } from "../widgets.js";
import { counted, fileName, placeName } from "../words.js";
import { paging } from "./search.js";

/** @import {Asked} from "../asked.js" */
/** @import {Box, Located, Point, Sighting} from "../types.js" */
/** @typedef {{id: number, at: number | null, size: Point, boxes: Box[], score?: number}} Find */

// The server takes so many of each kind. Further marks still count for labels and the export.
const MOST_EXAMPLES = 31;
// On such a screen the results come first, so the rest starts folded.
const NARROW = 620;
/** @type {Resource<Located & {thing: string}>} */
const results = new Resource();

/** In the address, a mark is its item's key, its picture's size and its boxes. @param {Find} find */
const written = (find) => [itemKey(find), find.size, ...find.boxes].join("_");

/** @type {(name: string) => Find[]} */
const marks = (name) =>
  (address.options[name]?.split("~") ?? []).flatMap((text) => {
    const [[id, at = null], size, ...boxes] = text.split("_").map((part) => part.split(/[@,]/).map(Number));
    return Number.isInteger(id) && boxes.length ? [/** @type {Find} */ ({ id, at, size, boxes })] : [];
  });

/** @type {(name: string, finds: Find[]) => void} */
const setMarks = (name, finds) => go({ [name]: finds.map(written).join("~") });

/** @type {(match: Sighting) => Find} */
const asFind = ({ id, time, page, size, boxes, score }) => ({
  id,
  at: time ?? page,
  size,
  boxes: boxes.map((own) => own.box),
  score,
});

export function locate() {
  const [picture, bar] = [askedPicture(), h("div", { class: "bar" }, chooser(), filterControls(classSizes()))];
  if (!server.state?.patches) {
    return notice("This index cannot locate things yet", [
      "Turn that on in ",
      h("a", { href: "#status" }, "Status"),
      ".",
    ]);
  }
  if (!picture) {
    const browsing = [
      "Or open a photo in ",
      h("a", { href: "#browse" }, "Browse"),
      ", and choose “Locate a thing in it”.",
    ];
    return [
      bar,
      h("div", { class: "drop" }, notice("Drop a picture of a thing", chooseButton({ class: "primary" }), browsing)),
    ];
  }
  const asked = picture.value;
  const removing = button("Remove the picture", () => go(NO_PICTURE));
  if (!asked)
    return [bar, picture.error ? failure(picture, chooseButton(), removing) : waiting("Reading the picture…")];
  const [{ id, at, upload }, box, yes, no] = [address.options, askedBox(asked), marks("yes"), marks("no")];
  const [example, not] = [yes, no].map((some) =>
    some.slice(0, MOST_EXAMPLES).map((own) => `${itemKey(own)}:${own.boxes[0]}`),
  );
  const [thing, { top }] = [placeKey("top", "yes", "no", "likely"), paging(undefined)];
  const query = { id, at, box: box?.join(), example, not, ...filterQuery() };
  const load = async () => ({ ...(await api("POST", "locate", { ...query, top }, asked.file)), thing });
  const reply = box && results.get([query, upload], [top, photosVersion()], load);
  // One goes on marking the last results while better ones come.
  const found = box && (reply?.value ?? (results.last?.thing === thing && !reply?.error ? results.last : undefined));
  const answered = new Set([...yes, ...no].map((own) => own.id));
  const matches = found?.matches.filter((own) => !answered.has(own.id)) ?? [];
  const { more } = paging(reply?.isDue ? undefined : found?.matches.length);
  const whole = button("Use the whole picture", () => go({ box: `0,0,${asked.size}` }));
  let content = notice(
    "Draw a box around the thing",
    "Or Tab to the picture, and use the arrows, Shift and Enter.",
    whole,
  );
  if (reply && !found) content = /** @type {any} */ (reply.error ? filteredFailure(reply) : waiting("Looking for it…"));
  const own = box && id ? [{ id: Number(id), at: at ? Number(at) : null, size: asked.size, boxes: [box] }] : [];
  const likely = matches.filter((match) => match.likely).map(asFind);
  const pane = h(
    "aside",
    { class: "query" },
    askedPane(asked, undefined, "Draw a box around the thing."),
    found &&
      h(
        "details",
        { open: innerWidth > NARROW },
        h("summary", {}, `Label or export (${yes.length} right, ${no.length} wrong)`),
        outcome(asked, [...own, ...yes], likely, Boolean(reply?.isDue)),
        markedStrip("Right", "yes", yes),
        markedStrip("Wrong", "no", no),
      ),
  );
  const list = found && [
    h(
      "h2",
      { class: "verdict", "aria-busy": reply?.isDue },
      verdict(found, likely.length),
      reply?.isDue && h("span", { class: "spinner" }),
    ),
    h(
      "small",
      {},
      "“Likely” is cautious, and means the very same thing. The first of the unsure are often right too, so mark them.",
    ),
    h(
      "div",
      { class: "cards" },
      matches.map((match, place) => card(match, place, yes, no)),
    ),
    more && button("More results", more, { class: "more" }),
  ];
  const items = matches.map((match, place) => ({
    ...asFind(match),
    shapes: shapes(match),
    note: markButtons(match, place, yes, no, matches),
  }));
  const split = h("div", { class: "split" }, pane, h("div", { class: "results" }, list ?? content));
  return [bar, scroller({ key: thing, isReady: Boolean(found), more }, split), viewer(listed(items, more))];
}

/** @type {(found: Located, likely: number) => string} */
const verdict = ({ searched, unsearched, more }, likely) =>
  `${likely ? `Likely in ${likely}${more ? " and more" : ""}` : "No likely match"}, among ${counted(searched, "other photo")}` +
  (unsearched ? `; ${unsearched.toLocaleString()} are not ready to be searched` : "");

/** @param {Sighting} match */
const shapes = (match) =>
  !match.changed && match.boxes.map(({ box }) => boxed(box, match.likely ? "shared" : "unsure"));

/** @type {(match: Sighting, place: number, yes: Find[], no: Find[], shown?: Sighting[]) => import("../dom.js").Child} */
function markButtons(match, place, yes, no, shown) {
  const mark = (/** @type {string} */ text, /** @type {string} */ name, /** @type {Find[]} */ others) => {
    // In the large view, the next one takes its place.
    const next = shown?.find((own, at) => at > place && own.id !== match.id);
    const act = () =>
      go({ [name]: [...others, asFind(match)].map(written).join("~"), open: next && itemKey(asFind(next)) });
    const props = {
      "aria-label": `${text}: ${fileName(match.path)}`,
      "data-slot": shown ? undefined : `${name}-${place}`,
    };
    return button(text, act, { ...props, off: match.changed });
  };
  return h("div", { class: "row marks" }, mark("Right", "yes", yes), mark("Wrong", "no", no));
}

/** @type {(match: Sighting, place: number, yes: Find[], no: Find[]) => import("../dom.js").Child} */
function card(match, place, yes, no) {
  const [find, photo] = [asFind(match), photos.get(match.id)];
  const state = match.changed ? "changed since it was indexed" : match.likely ? "likely" : "unsure";
  const note = [state, placeName(match), photo?.label].filter(Boolean).join(" · ");
  const content = [
    marked(photo, match.size, { at: find.at }, shapes(match)),
    h("b", {}, fileName(match.path)),
    h("small", {}, note),
  ];
  const opener = button(content, () => open({ open: itemKey(find) }), { class: "card", title: match.path });
  return h("div", { key: itemKey(find), class: "sighting" }, opener, markButtons(match, place, yes, no));
}

/** @type {(title: string, name: string, finds: Find[]) => import("../dom.js").Child} */
function markedStrip(title, name, finds) {
  const thumbnails = finds.map((find) => {
    const picture = marked(
      photos.get(find.id),
      find.size,
      { at: find.at },
      boxed(find.boxes[0], name === "yes" ? "shared" : "wrong"),
    );
    const about = `Take back the mark of ${fileName(photos.known(find.id)?.path ?? "")}`;
    const unmark = () =>
      setMarks(
        name,
        finds.filter((own) => own !== find),
      );
    return button(picture, unmark, { key: itemKey(find), class: "card", title: about, "aria-label": about });
  });
  return finds.length > 0 && [h("h3", {}, `${title} (${finds.length})`), h("div", { class: "strip" }, thumbnails)];
}

/** @type {(asked: Asked, sure: Find[], likely: Find[], isDue: boolean) => import("../dom.js").Child} */
function outcome(asked, sure, likely, isDue) {
  const withLikely = Boolean(address.options.likely);
  const finds = withLikely ? [...sure, ...likely] : sure;
  const ids = [...new Set(finds.map((own) => own.id))];
  const off = !ids.length || (withLikely && isDue);
  const exporting = () => {
    const typed = /** @type {HTMLInputElement} */ (document.getElementById("thing")).value.trim();
    download("things.json", JSON.stringify(coco(typed || photos.known(ids[0])?.label || asked.name, finds)));
  };
  return [
    likely.length > 0 &&
      checkbox(`Take the ${likely.length} likely as right too`, withLikely, (on) =>
        go({ likely: on ? "1" : undefined }),
      ),
    nameForm("Name of the thing", `Label ${counted(ids.length, "photo")}`, (name) => giveLabel(ids, name), {
      id: "thing",
      off,
    }),
    button("Export the boxes as COCO", exporting, { off: off || ids.some((own) => !photos.get(own)) }),
  ];
}

/** A box that no person has marked has a `score`. @type {(name: string, finds: Find[]) => object} */
function coco(name, finds) {
  const images = finds.map(({ id, at, size: [width, height] }, place) => {
    const photo = photos.known(id);
    const where = at == null ? {} : { [photo?.pages ? "page" : "time"]: at };
    return { id: place + 1, file_name: absolute(photo?.path ?? ""), width, height, ...where };
  });
  const boxes = finds.flatMap(({ boxes, score }, place) =>
    boxes.map(([x0, y0, x1, y1]) => ({
      image_id: place + 1,
      bbox: [x0, y0, x1 - x0, y1 - y0],
      area: (x1 - x0) * (y1 - y0),
      score,
    })),
  );
  const annotations = boxes.map((own, place) => ({ id: place + 1, category_id: 1, iscrowd: 0, ...own }));
  return { info: {}, images, annotations, categories: [{ id: 1, name }] };
}
