import { address, adjust, go, open, placeKey } from "../address.js";
import { api } from "../api.js";
import { askedBox, askedPane, askedPicture, chooseButton, chooser, NO_PICTURE } from "../asked.js";
import { h, redraw } from "../dom.js";
import { filterControls, filteredFailure, filterQuery, nothingPasses } from "../filters.js";
import { classSizes } from "../labelling.js";
import { photos } from "../photos.js";
import { absence, marked, outline } from "../pictures.js";
import { scroller } from "../places.js";
import { Resource } from "../resource.js";
import { photosVersion, server } from "../server.js";
import { itemKey, listed, viewer } from "../viewer.js";
import { button, failure, notice, waiting } from "../widgets.js";
import { fileName, placeName } from "../words.js";

/** @import {Match, SearchResult} from "../types.js" */

const [FIRST, MOST] = [24, 1000];
/** @type {Resource<SearchResult & {top: number}>} */
const results = new Resource();
/** @type {Match | undefined} */
let pointedAt;

/** How many results the address asks for, and the way to ask for more if there may be any. */
export function paging(/** @type {number | undefined} */ count) {
  const top = Math.min(MOST, Math.max(FIRST, Number.parseInt(address.options.top ?? "", 10) || 0));
  return { top, more: count === top && top < MOST ? () => adjust({ top: `${Math.min(MOST, 3 * top)}` }) : undefined };
}

export function search() {
  const [picture, hasWords] = [askedPicture(), server.state?.text];
  const [text, not] = [address.options.text, address.options.not].map((own) => hasWords && own?.trim());
  const bar = h("div", { class: "bar" }, chooser(), hasWords && wordsForm(), filterControls(classSizes()));
  if (!picture && !text) {
    const words = hasWords
      ? "Or type what to look for."
      : ["To search by words too, turn them on in ", h("a", { href: "#status" }, "Status"), "."];
    const about = "A crop, a screenshot, a photo of a print or a clip will do.";
    return [
      bar,
      h("div", { class: "drop" }, notice("Drop or paste a picture", about, chooseButton({ class: "primary" }), words)),
    ];
  }
  const asked = picture?.value;
  if (picture && !asked) {
    const remedies = [chooseButton(), button("Remove the picture", () => go(NO_PICTURE))];
    return [bar, picture.error ? failure(picture, remedies) : waiting("Reading the picture…")];
  }
  const { id, at, upload } = address.options;
  const query = { id, at, box: askedBox(asked)?.join(), text, not, ...filterQuery() };
  const { top } = paging(undefined);
  const reply = results.get([query, upload], [top, photosVersion()], async (before) =>
    extended(before, { ...(await api("POST", "search", { ...query, top }, asked?.file)), top }),
  );
  const matches = reply.value?.matches ?? [];
  const { more } = paging(reply.isDue ? undefined : matches.length);
  const shared = outline((pointedAt && matches.includes(pointedAt) ? pointedAt : matches[0])?.query_outline);
  const pane =
    asked && h("aside", { class: "query" }, askedPane(asked, shared, "Draw a box to search for a part of it."));
  const end =
    reply.value &&
    (reply.isDue ? waiting("Searching further…") : more && button("More results", more, { class: "more" }));
  const found = reply.value ? answer(reply.value) : reply.error ? filteredFailure(reply) : waiting("Searching…");
  const list = { key: placeKey("top"), isReady: Boolean(reply.value), more };
  return [
    bar,
    scroller(list, h("div", { class: "split" }, pane, h("div", { class: "results" }, found, end))),
    viewer(listed(matches.map(item), more)),
  ];
}

/** A longer list keeps the order of what has been seen. @template {SearchResult & {top: number}} T */
function extended(/** @type {T | undefined} */ before, /** @type {T} */ now) {
  if (!before || before.top >= now.top) return now;
  const seen = new Set(before.matches.map((own) => itemKey(item(own))));
  const added = now.matches.filter((own) => !seen.has(itemKey(item(own))));
  return { ...now, matches: [...before.matches, ...added].slice(0, now.top) };
}

function wordsForm() {
  const field = (/** @type {string} */ name, /** @type {string} */ title) =>
    h("input", { type: "search", name, placeholder: title, "aria-label": title, value: address.options[name] });
  const take = (/** @type {any} */ event) => {
    event.preventDefault();
    const { text, not } = event.currentTarget.elements;
    if (`${text.value}\n${not.value}` === `${address.options.text ?? ""}\n${address.options.not ?? ""}`) return;
    go({ text: text.value, not: not.value, top: undefined });
  };
  const fields = [field("text", "Words to look for"), field("not", "But not")];
  return h("form", { class: "row words", onsubmit: take, onchange: take }, fields, h("button", {}, "Search"));
}

/** @type {(match: Match) => import("../viewer.js").Item} */
const item = (match) => ({
  id: match.id,
  at: match.frame_time ?? match.time ?? match.page,
  start: match.time,
  size: match.size,
  shapes: outline(match.outline),
  note: [match.verified ? "Shares the outlined part" : "A look-alike", placeName(match)].filter(Boolean).join(", "),
});

/** @param {SearchResult} result */
function answer({ matches, found, verdict }) {
  if (!matches.length) return nothingPasses();
  const [verified, rest] = [true, false].map((kind) => matches.filter((own) => own.verified === kind).map(card));
  const title = verdict ? verdict[0].toUpperCase() + verdict.slice(1) : "Best matches";
  return [
    h("h2", { class: found ? "verdict found" : "verdict" }, title),
    found && h("div", { class: "cards" }, verified),
    verdict && rest.length > 0 && h("h3", {}, "Look-alikes"),
    h("div", { class: "cards" }, rest),
  ];
}

/** @param {Match} match */
function card(match) {
  const [photo, shown] = [photos.get(match.id), item(match)];
  const point = () => {
    pointedAt = match.verified ? match : pointedAt;
    redraw();
  };
  const note = [placeName(match), photo && absence(photo), photo?.label].filter(Boolean).join(" · ");
  const content = [
    marked(photo, match.size, { at: shown.at }, shown.shapes),
    h("b", {}, fileName(match.path)),
    h("small", {}, note),
  ];
  const props = { key: itemKey(shown), class: match.verified ? "card verified" : "card", title: match.path };
  return button(content, () => open({ open: itemKey(shown) }), { ...props, onpointerenter: point, onfocus: point });
}
