// Groups of copies. The page decides and compares; only the command moves files.

import { address, go, open, placeKey } from "../address.js";
import { api } from "../api.js";
import { changes, make, ofStep, progress, standingSteps, toggle } from "../changes.js";
import { h, redraw } from "../dom.js";
import { filterControls, filteredFailure, filterQuery } from "../filters.js";
import { classSizes } from "../labelling.js";
import { photos } from "../photos.js";
import { image } from "../pictures.js";
import { scroller } from "../places.js";
import { Resource } from "../resource.js";
import { absolute, labelsVersion, server } from "../server.js";
import { button, checkbox, download, notice, waiting } from "../widgets.js";
import { counted, fileName } from "../words.js";
import { comparison, fileFacts, keepButton, kept } from "./comparison.js";

/** @import {Copies} from "../types.js" */
/** @typedef {{decision: number, paths: string[], ids: number[]}} Decision */

const AT_A_TIME = 40;
/** @type {Resource<{groups: Copies[], keep: number[], layout?: string, steps: Set<number | undefined>}>} */
const scans = new Resource();
/** Each group that has been compared again for another choice. @type {Map<string, Resource<Copies[]>>} */
const regrouped = new Map();
/** @type {Resource<Decision[]>} */
const decisions = new Resource();
/** @type {Resource<{command: string}>} */
const commands = new Resource();
/** The steps that stood when that was last settled. @type {Set<number | undefined> | undefined} */
let steps;
let [runs, shown] = [0, AT_A_TIME];

/** @param {Copies} group */
const indexed = (group) => group.ids.filter((id) => id !== null);
/** @param {Copies} group */
const groupKey = (group) => [...group.paths].sort().join("\n");
/** @param {Copies} group */
const dismissal = (group) => changes.findLast((own) => own.group === groupKey(group));

export function duplicates() {
  const [query, keep] = [{ ...filterQuery(), similar: Boolean(address.options.similar) }, kept()];
  const dismissed = decisions.get("all", labelsVersion(), () => api("GET", "not-duplicates")).value ?? [];
  const [layout, settled] = [server.state?.layout, standingSteps()];
  steps = settled ?? steps;
  if (!steps) return waiting("Loading…");
  const stood = steps;
  const load = async () => ({ groups: await api("GET", "duplicates", { ...query, keep }), keep, layout, steps: stood });
  const reply = scans.get(query, [runs, server.state?.offline], load);
  const checked = reply.value?.groups.map((group) => withChoice(group, reply.value?.keep ?? [], keep)) ?? [];
  const [groups, isDue] = [checked.flatMap((own) => own.groups), reply.isDue || checked.some((own) => own.isDue)];
  const inPlace = new Set(groups.map((group) => dismissal(group)?.step));
  const earlier = dismissed.filter(
    (own) => !inPlace.has(own.decision) && (settled || reply.value?.steps.has(own.decision)),
  );
  // Labels and decisions both bear on what is a spare. Only those made on this list are in it already.
  const differs = (/** @type {number | undefined} */ step) =>
    step && !inPlace.has(step) && stood.has(step) !== reply.value?.steps.has(step);
  if (reply.value && settled && !isDue && !reply.error && [...stood, ...reply.value.steps].some(differs)) {
    runs++;
    redraw();
  }
  const standing = groups.filter((group) => !dismissal(group)?.stands);
  const spares = standing.flatMap((group) => group.spares.map(absolute));
  const bar = h(
    "div",
    { class: "bar" },
    checkbox("Similar shots too", query.similar, (on) => go({ similar: on ? "1" : undefined })),
    filterControls(
      classSizes(),
      false,
      button("Look again", () => runs++, { off: reply.isDue }),
    ),
    reply.value &&
      h(
        "span",
        { class: "count" },
        isDue ? "Comparing…" : `${counted(standing.length, "group")}, ${counted(spares.length, "spare")}`,
      ),
  );
  if (!reply.value)
    return [
      bar,
      reply.error ? filteredFailure(reply) : waiting("Comparing the photos. A large index takes some minutes…"),
    ];
  const more = () => {
    shown = Math.min(shown + AT_A_TIME, Math.max(AT_A_TIME, groups.length));
    redraw();
  };
  const isOld = reply.value.layout !== layout && !reply.isDue;
  const none = notice(
    "No duplicates",
    `No two of the files that could be compared are copies${earlier.length ? ", but for those that you told apart" : ""}.`,
  );
  const list = h(
    "div",
    { class: "results" },
    isOld &&
      h(
        "p",
        { class: "row" },
        "The photos have changed since this list was made.",
        button("Look again", () => runs++),
      ),
    spares.length > 0 &&
      moving(spares, keep, isDue || isOld || !settled || Boolean(reply.error) || progress.failed.length > 0),
    earlier.length > 0 && toldApart(earlier),
    groups.length ? groups.slice(0, shown).map(card) : none,
    groups.length > shown && button("Show more", more, { class: "more" }),
  );
  return [bar, scroller({ key: placeKey("keep"), isReady: true, more }, list), comparison(groups)];
}

/** Whether the others are spares of the chosen file is for the server to say. */
function withChoice(/** @type {Copies} */ group, /** @type {number[]} */ then, /** @type {number[]} */ now) {
  const [id, key] = [indexed(group), groupKey(group)];
  const [before, keep] = [then, now].map((some) => some.filter((own) => id.includes(own)));
  if (before.join() === keep.join()) return { groups: [group], isDue: false };
  const resource = regrouped.get(key) ?? new Resource();
  regrouped.set(key, resource);
  const reply = resource.get(keep, runs, () => api("GET", "duplicates", { id, keep }));
  return { groups: reply.value ?? [{ ...group, spares: [], reason: reply.error?.message ?? "" }], isDue: reply.isDue };
}

/** @type {(spares: string[], keep: number[], isDue: boolean) => import("../dom.js").Child} */
function moving(spares, keep, isDue) {
  const query = { ...filterQuery(), keep };
  const command = commands.get(query, 0, () => api("GET", "duplicates/command", query)).value?.command;
  // A line break in a name would make two paths of it, and one might be a photo to keep.
  const off = isDue || spares.some((path) => /[\r\n]/.test(path));
  return h(
    "article",
    { class: "panel" },
    h(
      "p",
      {},
      "This page moves nothing. To move the spares into a folder named “spares” where you run it, type this in a terminal (on Windows, PowerShell):",
    ),
    h("code", { tabindex: 0 }, command ?? "…"),
    h(
      "div",
      { class: "row" },
      navigator.clipboard &&
        button("Copy the command", () => navigator.clipboard.writeText(command ?? ""), { off: !command || isDue }),
      button("Export the list of spares", () => download("spares.txt", spares.map((path) => `${path}\n`).join("")), {
        off,
      }),
    ),
  );
}

/** @param {Decision[]} earlier */
function toldApart(earlier) {
  const rows = earlier.map(({ decision, paths }) => {
    const names = paths.map(fileName).join(", ") || "photos that have gone";
    const change = ofStep(decision, `Told ${names} apart`);
    const restore = button("Restore", () => toggle(change), { off: !change.stands, "aria-label": `Restore ${names}` });
    return h(
      "div",
      { key: decision, class: "row spread" },
      h("span", { class: "path", title: paths.join("\n") }, names),
      restore,
    );
  });
  return h("details", { class: "panel" }, h("summary", {}, `${counted(earlier.length, "group")} told apart`), rows);
}

/** @param {Copies} group */
function card(group) {
  const [ids, change] = [indexed(group), dismissal(group)];
  const decide = () => {
    if (change) return toggle(change);
    const save = async () => ({ step: (await api("POST", "not-duplicates", {}, { ids })).decision });
    make({
      summary: `Marked ${fileName(group.paths[0])} and ${counted(ids.length - 1, "other")} as not duplicates`,
      group: groupKey(group),
      save,
    });
  };
  let heading = group.spares.length
    ? `Keep the first: ${group.reason}`
    : "None of these is a spare: each may hold something that the others lack";
  if (change?.stands) heading = "Not duplicates";
  const files = group.ids.map((id, place) => {
    const compare = () => open({ compare: `${id}` });
    const picture =
      id !== null &&
      button(image(photos.get(id), {}, true), compare, {
        class: "card",
        "aria-label": `Compare ${fileName(group.paths[place])}`,
      });
    return h(
      "div",
      { class: "file", key: group.paths[place] },
      picture,
      fileFacts(group, place),
      !change?.stands && keepButton(group, place),
    );
  });
  // A dismissed group keeps its size, so that nothing slides under the pointer.
  return h(
    "article",
    { class: change?.stands ? "panel dismissed" : "panel", key: groupKey(group) },
    h(
      "div",
      { class: "row spread" },
      h("h3", {}, heading),
      ids.length > 1 && button(change?.stands ? "Restore" : "Not duplicates", decide),
    ),
    h("div", { class: "cards" }, files),
  );
}
