// A reply that a view needs. The view asks for it each time that it is drawn, and it is fetched when due.

import { connection } from "./api.js";
import { redraw } from "./dom.js";

/** @import {Failure} from "./api.js" */

const KEPT = 12;

/** @template T */
export class Resource {
  /** @type {Map<string, {value?: T, error?: Failure, version?: string}>} */
  #replies = new Map();
  #isBusy = false;
  /** The last that was shown, for a view to keep up while the next one comes. @type {T | undefined} */
  last;

  /**
   * One is fetched at a time, so a question that is overtaken while it waits is never sent.
   * @param {unknown} question
   * @param {unknown} version With a new one it is fetched again, and the old reply stands meanwhile.
   * @param {(before?: T) => Promise<T>} load
   */
  get(question, version, load) {
    const key = JSON.stringify(question);
    const reply = this.#replies.get(key) ?? {};
    const wanted = JSON.stringify(version);
    const isDue = reply.version !== wanted + (reply.error ? connection.epoch : "");
    if (isDue && !this.#isBusy) {
      this.#isBusy = true;
      load(reply.value)
        .then(
          (value) => ({ value, version: wanted }),
          (error) => ({ value: error.mayPass ? reply.value : undefined, error, version: wanted + connection.epoch }),
        )
        .then((fresh) => {
          this.#replies.delete(key);
          this.#replies.set(key, fresh);
          for (const old of [...this.#replies.keys()].slice(0, -KEPT)) this.#replies.delete(old);
          this.#isBusy = false;
          redraw();
        });
    }
    this.last = reply.value ?? this.last;
    const retry = () => {
      reply.version = undefined;
      redraw();
    };
    return { value: reply.value, error: isDue ? undefined : reply.error, isDue, retry };
  }
}
