// A change shows at once, and is saved in its turn. Those that were saved are steps of the index's history.

import { api } from "./api.js";
import { redraw } from "./dom.js";
import { poll, server } from "./server.js";

/** @import {Failure} from "./api.js" */
/** @import {Photo, Step} from "./types.js" */
/** @typedef {(photo: Photo) => Photo} Effect */

/**
 * @typedef {object} Change
 * @property {string} summary
 * @property {() => Promise<{step?: number | null}>} [save] Without it, the change is this tab's alone.
 * @property {Effect} [effect] What it does to a photo, for replies that were given before it was saved.
 * @property {Effect} [reverse] The same for its undo.
 * @property {Photo} [card] The card of the review that it answers.
 * @property {string} [group] The group of copies that it dismisses.
 * @property {Change} [of] The change that it undoes or restores.
 * @property {boolean} [stands]
 * @property {number} [step]
 * @property {string} [time]
 * @property {number} [savedAt] The value of `progress.saved` once it was.
 * @property {Failure} [error]
 */

const [STEPS, UNDO_WAITS_MILLISECONDS] = [200, 5000];

/** Those that can be undone or restored, the oldest first. @type {Change[]} */
export const changes = [];
/** @type {{waiting: number, saved: number, last?: Change, failed: Change[]}} */
export const progress = { waiting: 0, saved: 0, failed: [] };
/** @type {Change[]} */
const sent = [];
let turns = Promise.resolve();
/** @type {string | undefined} */
let knownHistory;
/** @type {Promise<void> | undefined} */
let reading;
let noteKnown = () => {};
const firstKnown = new Promise((resolve) => {
  noteKnown = () => resolve(undefined);
});

/** @param {Change} change */
export function make(change) {
  changes.push(Object.assign(change, { stands: true }));
  send(change);
}

export const lastStanding = () => changes.findLast((change) => change.stands);

export async function undoLast() {
  if (knownHistory === undefined && !lastStanding()) {
    // A key that was pressed long ago must not undo anything once the history arrives.
    await Promise.race([firstKnown, new Promise((resolve) => setTimeout(resolve, UNDO_WAITS_MILLISECONDS))]);
  }
  const last = lastStanding();
  if (last) toggle(last);
}

/** Undo it, or restore it. @param {Change} change */
export function toggle(change) {
  change.stands = !change.stands;
  // This takes the place of any earlier try.
  progress.failed = progress.failed.filter((own) => own.of !== change);
  const [route, verb] = change.stands ? ["redo", "Restored"] : ["undo", "Undid"];
  // By then it has been saved, or has failed and left nothing to take back.
  const save = async () => (change.step ? api("POST", route, { step: change.step }) : {});
  const effect = change.stands ? change.effect : change.reverse;
  send({
    summary: `${verb}: ${change.summary}`,
    save: change.save || change.step ? save : undefined,
    effect,
    of: change,
  });
}

/** The change for a step of the history, however old. @type {(step: number, summary: string) => Change} */
export function ofStep(step, summary) {
  if (!changes.some((own) => own.step === step)) changes.unshift({ step, summary, stands: true });
  return /** @type {Change} */ (changes.find((own) => own.step === step));
}

/** The numbers of the steps that stand. Undefined while that is not settled. */
export function standingSteps() {
  if (progress.waiting || knownHistory !== server.state?.history) return undefined;
  return new Set(changes.filter((own) => own.stands).map((own) => own.step));
}

/** @param {Change} change */
export function dismiss(change) {
  progress.failed = progress.failed.filter((own) => own !== change);
  redraw();
}

/** @param {Change} change */
export function retry(change) {
  dismiss(change);
  if (change.of) toggle(change.of);
  else make(Object.assign(change, { error: undefined }));
}

/** A photo as it stands, from a reply that was asked for at that `progress.saved`. */
export const current = (/** @type {Photo} */ photo, /** @type {number} */ askedAt) =>
  sent.reduce(
    (own, { effect, error, savedAt = Infinity }) => (effect && !error && savedAt > askedAt ? effect(own) : own),
    photo,
  );

export const allSaved = () => turns;

/** @param {Change} change */
function send(change) {
  progress.last = change;
  redraw();
  const { save } = change;
  if (!save) return;
  if (sent.includes(change)) sent.splice(sent.indexOf(change), 1);
  sent.push(change);
  progress.waiting++;
  turns = turns.then(async () => {
    try {
      change.step = (await save()).step ?? undefined;
      change.savedAt = ++progress.saved;
    } catch (error) {
      change.error = /** @type {Failure} */ (error);
      if (change.of) change.of.stands = !change.of.stands;
      else changes.splice(changes.indexOf(change), 1);
      // Without a reply it may have been saved all the same, and the history will then show it.
      if (change.of || change.stands || change.error.isUnanswered) progress.failed.push(change);
    }
    if (change.of?.error && progress.last === change) progress.last = undefined;
    if (!--progress.waiting) poll();
    if (!progress.waiting) sent.splice(0, sent.length - STEPS);
    redraw();
  });
}

/** Takes in the steps of earlier visits, other tabs and the command line. */
export function followHistory() {
  const [token, saved] = [server.state?.history, progress.saved];
  if (reading || progress.waiting || server.error || token === knownHistory) return;
  reading = api("GET", "history", { last: STEPS })
    .then((/** @type {Step[]} */ steps) => {
      if (progress.waiting || saved !== progress.saved) return;
      for (const step of steps) takeIn(step);
      knownHistory = token;
      noteKnown();
    })
    .catch(() => new Promise((resolve) => setTimeout(resolve, 1000)))
    .then(() => {
      reading = undefined;
      redraw();
    });
}

/** @param {Step} step */
function takeIn({ number, time, summary, undone }) {
  const known = changes.find((own) => own.step === number);
  if (known) return void Object.assign(known, { stands: !undone, time });
  const isLater = (/** @type {Change} */ own) => (own.step ? own.step > number : knownHistory === undefined);
  const [place, text] = [
    changes.findIndex(isLater),
    summary[0].toUpperCase() + summary.slice(1).replace(/ '([^']+)'/g, " “$1”"),
  ];
  changes.splice(place < 0 ? changes.length : place, 0, { summary: text, step: number, stands: !undone, time });
}

addEventListener("beforeunload", (event) => (progress.waiting || progress.failed.length) && event.preventDefault());
