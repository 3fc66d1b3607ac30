// The changes of labels that any view can make.

import { api } from "./api.js";
import { current, make, progress } from "./changes.js";
import { h } from "./dom.js";
import { filterQuery } from "./filters.js";
import { photos, predictions } from "./photos.js";
import { Resource } from "./resource.js";
import { labelsVersion } from "./server.js";
import { counted, fileName } from "./words.js";

/** @import {Change} from "./changes.js" */
/** @import {Options, Photo} from "./types.js" */

const IDS_A_REQUEST = 500;
/** @type {Resource<{sizes: Record<string, number>, askedAt: number}>[]} */
const [everywhere, filtered] = [new Resource(), new Resource()];

/** Each class with its number of photos, as it will be once all is saved. @param {Options} [options] */
export function classSizes(options) {
  const [query, askedAt] = [filterQuery({ ...options, label: undefined }), progress.saved];
  const resource = options ? filtered : everywhere;
  resource.get(query, labelsVersion(), async () => ({ sizes: await api("GET", "classes", query), askedAt }));
  /** @type {Map<string, number>} */
  const sizes = new Map();
  for (const [old, size] of Object.entries(resource.last?.sizes ?? {})) {
    const name = current(/** @type {Photo} */ ({ label: old }), resource.last?.askedAt ?? 0).label ?? old;
    sizes.set(name, (sizes.get(name) ?? 0) + size);
  }
  return new Map([...sizes].sort(([a], [b]) => a.localeCompare(b)));
}

export const knownClasses = () =>
  h(
    "datalist",
    { id: "known" },
    [...classSizes().keys()].map((value) => h("option", { key: value, value })),
  );

/** @param {number[]} ids */
const named = (ids) => (ids.length === 1 && fileName(photos.known(ids[0])?.path ?? "")) || counted(ids.length, "photo");

/** Null says that no class fits. @type {(ids: number[], label: string | null, more?: Partial<Change>) => void} */
export function giveLabel(ids, label, more = {}) {
  const labels = new Map(ids.map((id) => [id, label]));
  const summary = label ? `Labelled ${named(ids)} as “${label}”` : `Left ${named(ids)} with no label`;
  /** @type {Change} */
  const change = {
    summary,
    ...effects(labels, more.card),
    ...more,
    async save() {
      const saved = await put(labels);
      const replaced = Object.values(saved.previous).filter((own) => own && own !== label).length;
      change.summary = replaced ? `${summary}, in place of ${counted(replaced, "earlier label")}` : summary;
      return saved;
    },
  };
  make(change);
}

/** Those that have a label keep it. @type {(ids: number[], label: string) => void} */
export function labelTheRest(ids, label) {
  const wanted = new Set(ids);
  /** @type {Change} */
  const change = {
    summary: `Named a group “${label}”`,
    effect: (own) => (wanted.has(own.id) && !own.label && !own.cleared ? { ...own, label } : own),
    async save() {
      /** @type {number[]} */
      const open = (await api("GET", "ids", { show: "unlabelled" })).ids.filter((/** @type {number} */ id) =>
        wanted.has(id),
      );
      const others = ids.length - open.length;
      change.summary = `Labelled ${counted(open.length, "photo")} as “${label}”`;
      if (others) change.summary += `, and left ${others.toLocaleString()} that had an answer`;
      return put(new Map(open.map((id) => [id, label])));
    },
  };
  make(change);
}

/** Each gets the class that it was shown with, or else the one that it has now. @param {number[]} ids */
export function acceptPredictions(ids) {
  /** @type {Map<number, string | null>} */
  const labels = new Map();
  const take = (/** @type {Photo} */ own) => {
    const label = own.predicted ? own.label : !own.label && !own.cleared && !own.unknown && own.classes?.[0];
    if (label) labels.set(own.id, label);
  };
  const unseen = ids.filter((id) => !predictions.fresh(id));
  for (const own of ids.map((id) => predictions.fresh(id))) if (own) take(own);
  /** @type {Change} */
  const change = {
    summary: `Accepted the predictions of ${named(ids)}`,
    ...effects(labels),
    async save() {
      for (let start = 0; start < unseen.length; start += IDS_A_REQUEST) {
        const id = unseen.slice(start, start + IDS_A_REQUEST);
        (await api("GET", "images", { id, predict: true })).images.forEach(take);
      }
      for (const id of (await api("GET", "ids", { show: "labelled" })).ids) labels.delete(id);
      change.summary = `Accepted ${counted(labels.size, "prediction")}`;
      if (labels.size < ids.length)
        change.summary += `, and left ${ids.length - labels.size} that had none, or a label`;
      return put(labels);
    },
  };
  make(change);
}

/** @type {(old: string, name: string) => void} */
export function renameClass(old, name) {
  const merges = classSizes().has(name);
  /** @type {(from: string, to: string) => (photo: Photo) => Photo} */
  const renaming = (from, to) => (own) => ({
    ...own,
    label: own.label === from ? to : own.label,
    classes: own.classes && [...new Set(own.classes.map((one) => (one === from ? to : one)))],
  });
  make({
    summary: merges ? `Merged “${old}” into “${name}”` : `Renamed “${old}” to “${name}”`,
    save: () => api("POST", "classes/merge", {}, { old, new: name }),
    effect: renaming(old, name),
    reverse: merges ? undefined : renaming(name, old),
  });
}

/** @param {Map<number, string | null>} labels */
const put = (labels) => api("PUT", "labels", {}, Object.fromEntries(labels));

/** @type {(labels: Map<number, string | null>, card?: Photo) => Pick<Change, "effect" | "reverse">} */
function effects(labels, card) {
  const before = new Map([...labels.keys()].map((id) => [id, photos.known(id) ?? card]));
  return {
    effect(own) {
      const label = labels.get(own.id);
      return label === undefined ? own : { ...own, label, predicted: false, cleared: !label };
    },
    reverse(own) {
      const old = before.get(own.id);
      return old ? { ...own, label: old.label, predicted: old.predicted, cleared: old.cleared } : own;
    },
  };
}
