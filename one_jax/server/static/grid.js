// A grid of any number of photos, under the headings of their months. Only the tiles in sight exist.

import { h, redraw } from "./dom.js";
import { photos, predictions } from "./photos.js";
import { badge, corner, image } from "./pictures.js";
import { keepPlace, recallPlace } from "./places.js";
import { select } from "./widgets.js";
import { counted, monthName } from "./words.js";

/** @import {Listing} from "./types.js" */
/** @typedef {{month: string, start: number, images: number, top: number}} Section */

/**
 * @typedef {object} Behaviour
 * @property {(id: number) => void} open
 * @property {Set<number>} [selected] With it, a click or Space selects, and predictions are shown.
 */

const [TILE, HEADING, PADDING, SPARE_ROWS] = [170, 40, 8, 2];
// Browsers lay out no element that is much taller.
const TALLEST = 15_000_000;

export class Grid {
  /** @type {Listing} */
  #listing = { ids: [], months: [] };
  /** @type {Section[]} */
  #sections = [];
  /** @type {HTMLElement | undefined} */
  #element;
  #watcher = new ResizeObserver(() => this.#measure());
  #key = "";
  #laidWidth = 0;
  #width = 0;
  #height = 0;
  #columns = 1;
  #side = 1;
  #bottom = 0;
  #top = 0;
  #mustScroll = false;
  #cursor = 0;
  #rangeStart = 0;

  /** @param {string} key Names the list. @param {Listing} listing @param {Behaviour} behaviour */
  draw(key, listing, behaviour) {
    if (key !== this.#key || listing !== this.#listing || this.#width !== this.#laidWidth) this.#lay(key, listing);
    const spare = SPARE_ROWS * this.#side;
    const [from, to] = [this.#top - spare, this.#top + this.#height + spare];
    const [first, stop] = [this.#placeAt(from), Math.min(listing.ids.length, this.#placeAt(to) + this.#columns)];
    const shown = this.#width ? listing.ids.slice(first, stop) : [];
    const headings = this.#sections.filter(({ month, top }) => month && top > from && top < to);
    const props = {
      class: "grid",
      key: "grid",
      tabindex: 0,
      role: "listbox",
      "data-home": true,
      "aria-label": "Photos",
      "aria-multiselectable": Boolean(behaviour.selected),
      "aria-activedescendant": `tile-${listing.ids[this.#cursor]}`,
      hook: (/** @type {HTMLElement} */ element) => this.#attach(element),
      onscroll: () => this.#scrolled(),
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#pressed(event, behaviour),
    };
    const sheet = h(
      "div",
      { class: "sheet", style: { height: `${this.#bottom}px` } },
      headings.map(({ month, images, top }) =>
        h(
          "h2",
          { key: month, style: { top: `${top - HEADING}px` } },
          monthName(month),
          " ",
          h("small", {}, counted(images, "photo")),
        ),
      ),
      shown.map((id, place) => this.#tile(id, first + place, behaviour)),
    );
    return h("div", props, sheet);
  }

  /** A list of the months, which shows the one in sight. */
  jumper() {
    const months = this.#listing.months.map(({ month }) => [month, monthName(month)]);
    const jump = (/** @type {string} */ month) => {
      const section = this.#sections.find((own) => own.month === month);
      this.#cursor = section?.start ?? 0;
      this.#scrollTo((section?.top ?? 0) - HEADING);
    };
    // The last months share the last screen, and cannot come to its top.
    const place = this.#isInSight(this.#cursor) ? this.#cursor : this.#placeAt(this.#top + HEADING);
    return months.length > 1 && select("Jump to a month", months, this.#sectionOf(place).month, jump);
  }

  /** Put the cursor on a photo, and bring it into sight. @param {number} place */
  reveal(place) {
    this.#cursor = Math.max(0, Math.min(this.#listing.ids.length - 1, place));
    const top = this.#topOf(this.#cursor);
    const above = this.#cursor - this.#sectionOf(this.#cursor).start < this.#columns ? HEADING : 0;
    this.#scrollTo(Math.min(top - above, Math.max(this.#top, top + this.#side - this.#height)));
  }

  focus() {
    this.#element?.focus();
  }

  /** @param {string} key @param {Listing} listing */
  #lay(key, listing) {
    const cursorId = key === this.#key ? this.#listing.ids[this.#cursor] : undefined;
    [this.#key, this.#listing, this.#laidWidth] = [key, listing, this.#width];
    const fewest = Math.ceil(Math.sqrt((listing.ids.length * this.#width) / TALLEST));
    this.#columns = Math.max(3, fewest, Math.floor(this.#width / TILE));
    this.#side = this.#width / this.#columns;
    let [start, top] = [0, 0];
    const months = listing.months.length ? listing.months : [{ month: "", images: listing.ids.length }];
    this.#sections = months.map(({ month, images }) => {
      const section = { month, images, start, top: top + (month ? HEADING : 0) };
      [start, top] = [start + images, section.top + Math.ceil(images / this.#columns) * this.#side];
      return section;
    });
    this.#bottom = top + PADDING;
    // A list by date stays on its photo, whatever has come or gone above it. Another has a new order.
    const find = (/** @type {number | undefined} */ id, /** @type {number} */ place) => {
      const found = listing.months.length && id ? listing.ids.indexOf(id) : -1;
      return found < 0 ? Math.max(0, Math.min(place, listing.ids.length - 1)) : found;
    };
    const kept = recallPlace(key);
    const first = kept ? find(kept.id, kept.place) : 0;
    this.#top = kept ? this.#topOf(first) + kept.rows * this.#side : 0;
    this.#cursor = cursorId ? find(cursorId, this.#cursor) : first;
    this.#mustScroll = true;
  }

  /** @param {HTMLElement} element */
  #attach(element) {
    if (element !== this.#element) {
      this.#watcher.disconnect();
      this.#watcher.observe(element);
      [this.#element, this.#mustScroll] = [element, true];
      this.#measure();
    }
    if (this.#mustScroll && this.#width && this.#width === this.#laidWidth) {
      element.scrollTop = this.#top;
      this.#mustScroll = false;
      if (Math.abs(element.scrollTop - this.#top) > 1) this.#scrolled();
    }
  }

  #measure() {
    if (!this.#element?.clientWidth) return;
    [this.#width, this.#height] = [this.#element.clientWidth - 2 * PADDING, this.#element.clientHeight];
    this.#mustScroll = true;
    redraw();
  }

  #scrolled() {
    if (this.#mustScroll || !this.#element?.clientWidth) return;
    this.#scrollTo(this.#element.scrollTop);
    this.#mustScroll = false;
  }

  /** @param {number} top */
  #scrollTo(top) {
    this.#top = Math.max(0, Math.min(top, this.#bottom - this.#height));
    const place = this.#placeAt(this.#top);
    const rows = (this.#top - this.#topOf(place)) / this.#side;
    // At the very top, new photos come into sight.
    keepPlace(this.#key, this.#top ? { id: this.#listing.ids[place], place, rows } : undefined);
    this.#mustScroll = true;
    redraw();
  }

  /** @param {number} place */
  #sectionOf(place) {
    return this.#sections.findLast((own) => own.start <= place) ?? this.#sections[0];
  }

  /** @param {number} place */
  #topOf(place) {
    const { start, top } = this.#sectionOf(place);
    return top + Math.floor((place - start) / this.#columns) * this.#side;
  }

  /** The first of the row at that height. @param {number} y */
  #placeAt(y) {
    const { start, top, images } = this.#sections.findLast((own) => own.top - HEADING <= y) ?? this.#sections[0];
    const row = Math.min(Math.floor((y - top) / this.#side) || 0, Math.ceil(images / this.#columns) - 1);
    return start + Math.max(0, row) * this.#columns;
  }

  /** @param {number} place */
  #isInSight(place) {
    return this.#topOf(place) + this.#side > this.#top && this.#topOf(place) < this.#top + this.#height;
  }

  /** @param {number} id @param {number} place @param {Behaviour} behaviour */
  #tile(id, place, { open, selected }) {
    const [photo, side] = [photos.get(id), `${this.#side}px`];
    const left = `${((place - this.#sectionOf(place).start) % this.#columns) * this.#side}px`;
    const props = {
      key: id,
      id: `tile-${id}`,
      class: `tile${place === this.#cursor ? " current" : ""}${photo?.offline ? " away" : ""}`,
      role: "option",
      title: photo?.path,
      "aria-selected": selected?.has(id),
      style: { width: side, height: side, left, top: `${this.#topOf(place)}px` },
      onclick: (/** @type {MouseEvent} */ event) => {
        this.#cursor = place;
        if (selected) this.#toggle(selected, event.shiftKey);
        else open(id);
      },
      ondblclick: selected && (() => open(id)),
    };
    const enlarge = (/** @type {Event} */ event) => {
      event.stopPropagation();
      this.#cursor = place;
      open(id);
    };
    const opener = selected && h("span", { class: "enlarge", title: "Open it large", onclick: enlarge }, "⤢");
    return h(
      "div",
      props,
      image(photo),
      photo && [badge(photo, selected && predictions.get(id)), corner(photo)],
      opener,
    );
  }

  /** @param {Set<number>} selected @param {boolean} isRange */
  #toggle(selected, isRange) {
    const [a, b] = [this.#cursor, isRange ? this.#rangeStart : this.#cursor].sort((x, y) => x - y);
    if (isRange || !selected.delete(this.#listing.ids[a]))
      for (const id of this.#listing.ids.slice(a, b + 1)) selected.add(id);
    this.#rangeStart = this.#cursor;
    redraw();
  }

  /** @param {KeyboardEvent} event @param {Behaviour} behaviour */
  #pressed(event, { open, selected }) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const moves = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "PageUp", "PageDown", "Home", "End"];
    if (![...moves, "Enter", " "].includes(event.key)) return;
    event.preventDefault();
    if (!this.#isInSight(this.#cursor)) this.#cursor = this.#placeAt(this.#top + this.#side / 2);
    const [at, top, page] = [this.#cursor, this.#topOf(this.#cursor), Math.max(this.#side, this.#height - this.#side)];
    const { start, images } = this.#sectionOf(at);
    const column = (at - start) % this.#columns;
    const inRow = (/** @type {number} */ first) => {
      const section = this.#sectionOf(first);
      return Math.min(first + column, section.start + section.images - 1);
    };
    if (event.key === " " && selected) return this.#toggle(selected, event.shiftKey);
    if (!moves.includes(event.key)) return open(this.#listing.ids[at]);
    if (event.key.startsWith("Page")) this.#scrollTo(this.#top + (event.key === "PageUp" ? -page : page));
    const above = this.#placeAt(this.#topOf(Math.max(0, at - column - 1)) + 1);
    const below = Math.min(at - column + this.#columns, start + images);
    const paged = [-page, page].map((by) => inRow(this.#placeAt(top + by + 1)));
    const targets = [at - 1, at + 1, inRow(above), inRow(below), ...paged, 0, Infinity];
    this.reveal(targets[moves.indexOf(event.key)]);
  }
}
