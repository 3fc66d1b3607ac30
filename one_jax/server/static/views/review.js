// One card at a time for the least certain predictions. The next ones are at hand, so no key waits for a save.

import { open } from "../address.js";
import { api } from "../api.js";
import { changes, current, make, progress } from "../changes.js";
import { h } from "../dom.js";
import { viewQuery } from "../filters.js";
import { giveLabel } from "../labelling.js";
import { photos } from "../photos.js";
import { image } from "../pictures.js";
import { Resource } from "../resource.js";
import { labelsVersion } from "../server.js";
import { button, failure, nameForm, notice, waiting } from "../widgets.js";
import { counted, fileName, percent } from "../words.js";

/** @import {Change} from "../changes.js" */
/** @import {Photo} from "../types.js" */
/** @typedef {{accuracy: number | null, tested: number, unlabelled: number | null, images: Photo[], askedAt: number}} Review */

const [AHEAD, MOST] = [40, 1000];
/** @type {Resource<Review>} */
const reviews = new Resource();
/** The card stays as it was shown until it is answered, whatever is predicted meanwhile. */
let shown = /** @type {{filters: string, photo: Photo, askedAt: number} | undefined} */ (undefined);
/** Answers that stood when the last card was drawn. @type {Change[]} */
let standing = [];

export function review() {
  const [query, askedAt] = [
    { ...viewQuery(), order: undefined, show: viewQuery().show ?? "unlabelled" },
    progress.saved,
  ];
  const filters = JSON.stringify(query);
  const undone = standing.find((own) => !own.stands);
  if (undone?.card) shown = { filters, photo: undone.card, askedAt };
  standing = changes.filter((own) => own.card && own.stands);
  const skipped = new Set(standing.filter((own) => !own.save).map((own) => own.card?.id));
  const limit = Math.min(MOST, AHEAD * (2 + Math.floor(skipped.size / AHEAD)));
  const reply = reviews.get(query, [labelsVersion(), limit], async () => ({
    ...(await api("GET", "review", { ...query, limit })),
    askedAt,
  }));
  const found = reply.value;
  const isOpen = (/** @type {Photo} */ card, /** @type {number} */ since) => {
    const [own, known] = [current(card, since), photos.fresh(card.id)];
    return !skipped.has(card.id) && ![own, known].some((one) => one?.label || one?.cleared);
  };
  const next = found?.images.filter((own) => isOpen(own, found.askedAt)) ?? [];
  if (shown && (shown.filters !== filters || photos.isGone(shown.photo.id) || !isOpen(shown.photo, shown.askedAt)))
    shown = undefined;
  if (found && next.length) shown ??= { filters, photo: next[0], askedAt: found.askedAt };
  if (shown) photos.get(shown.photo.id);
  const accuracy =
    found?.accuracy != null &&
    h(
      "p",
      { class: "accuracy" },
      h("b", {}, percent(found.accuracy)),
      ` right, when each of all ${counted(found.tested, "example")} is predicted from the others`,
      reply.isDue && "…",
    );
  const left =
    (found?.unlabelled ?? 0) - (found?.images.filter((own) => !next.includes(own) && !skipped.has(own.id)).length ?? 0);
  let content = notice("Nothing is left to review", skipped.size > 0 && `${skipped.size} were skipped.`);
  if (found?.unlabelled === null)
    content = notice("Name two classes", "Select a few photos of each. The rest then get predictions.");
  else if (reply.isDue || progress.waiting) content = waiting("Predicting…");
  else if (reply.error) content = failure(reply);
  const ahead = h(
    "div",
    { hidden: true },
    next.slice(0, 4).map((own) => image(own)),
  );
  return h(
    "div",
    { class: "review" },
    accuracy,
    shown ? card(current(shown.photo, shown.askedAt), Math.max(1, left)) : content,
    ahead,
  );
}

/** @type {(photo: Photo, left: number) => import("../dom.js").Child} */
function card(photo, left) {
  const choice = (/** @type {string} */ key, /** @type {string} */ text, props = {}) =>
    button([h("kbd", {}, key.toUpperCase()), text], () => reviewKey(key), {
      "aria-keyshortcuts": key,
      ...props,
    });
  const sure = photo.confidence == null || photo.unknown ? "" : ` ${percent(photo.confidence)}`;
  const choices = photo.classes?.map((name, n) =>
    choice(`${n + 1}`, n ? name : name + sure, { class: n || photo.unknown ? null : "primary" }),
  );
  const leave = () => document.getElementById("candidate")?.focus();
  const correct = (/** @type {string} */ name) => {
    giveLabel([photo.id], name, { card: photo });
    leave();
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => event.key !== "Escape" || leave();
  return h(
    "div",
    { class: "candidate", id: "candidate", key: "card", tabindex: -1 },
    h("h3", {}, `Least certain of ${left.toLocaleString()}`),
    button(image(photo), () => open({ open: `${photo.id}` }), {
      class: "stage",
      title: photo.path,
      "aria-label": "Open it large",
    }),
    h("small", {}, fileName(photo.path), photo.unknown && " · seems to be of no class"),
    h("div", { class: "row" }, choices),
    h("div", { class: "row" }, choice("n", "None of these"), choice("s", "Skip")),
    h(
      "div",
      { class: "row name" },
      h("kbd", {}, "C"),
      nameForm("Another class", "Label", correct, { id: "other", onkeydown }),
    ),
  );
}

/** Whether the key is one of the card's. @param {string} key */
export function reviewKey(key) {
  if (!shown || !document.getElementById("candidate")?.offsetParent) return false;
  const photo = current(shown.photo, shown.askedAt);
  const name = /^[1-9]$/.test(key) && photo.classes?.[Number(key) - 1];
  if (name) giveLabel([photo.id], name, { card: photo });
  else if (key === "n") giveLabel([photo.id], null, { card: photo });
  else if (key === "s") make({ summary: `Skipped ${fileName(photo.path)}`, card: photo });
  else if (key === "c") document.getElementById("other")?.focus();
  else return false;
  return true;
}
