// What is known of each photo. Views ask by id as they are drawn, and those that are wanted come in batches.

import { api } from "./api.js";
import { current, progress } from "./changes.js";
import { redraw } from "./dom.js";
import { labelsVersion } from "./server.js";

/** @import {Photo} from "./types.js" */

const BATCH = 200;
const KEPT = 5000;
// A tile that is only scrolled past asks for nothing.
const WAIT_MILLISECONDS = 30;

class Lookup {
  /** @type {Map<number, {photo?: Photo, version: string, askedAt: number}>} */
  #replies = new Map();
  /** @type {Set<number>} */
  #wanted = new Set();
  /** The version at which each was last drawn. @type {Map<number, string>} */
  #drawn = new Map();
  #isBusy = false;

  /** @param {boolean} predict */
  constructor(predict) {
    this.predict = predict;
  }

  /** @param {number} id */
  get(id) {
    if (!Number.isSafeInteger(id) || id < 1) return undefined;
    this.#drawn.set(id, labelsVersion());
    if (this.#replies.get(id)?.version !== labelsVersion()) {
      this.#wanted.delete(id);
      this.#wanted.add(id);
      if (!this.#isBusy) setTimeout(() => this.#fetch(), WAIT_MILLISECONDS);
      this.#isBusy = true;
    }
    return this.known(id);
  }

  /** Without asking for it. @param {number} id */
  known(id) {
    const reply = this.#replies.get(id);
    return reply?.photo && current(reply.photo, reply.askedAt);
  }

  /** The same, unless it has been out of sight since the labels changed. @param {number} id */
  fresh(id) {
    return this.#drawn.get(id) === labelsVersion() ? this.known(id) : undefined;
  }

  /** @param {number} id */
  isGone(id) {
    return this.#replies.has(id) && !this.#replies.get(id)?.photo;
  }

  async #fetch() {
    const [id, version, askedAt] = [[...this.#wanted].slice(-BATCH), labelsVersion(), progress.saved];
    try {
      /** @type {Photo[]} */
      const found = (await api("GET", "images", { id, predict: this.predict })).images;
      for (const own of id) {
        this.#replies.delete(own);
        this.#replies.set(own, { photo: found.find((photo) => photo.id === own), version, askedAt });
      }
      for (const old of [...this.#replies.keys()].slice(0, -KEPT)) this.#replies.delete(old);
    } catch {
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
    this.#wanted.clear();
    this.#isBusy = false;
    redraw();
  }
}

export const photos = new Lookup(false);
// Apart, so that no tile waits for a fit.
export const predictions = new Lookup(true);
