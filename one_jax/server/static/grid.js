// A grid of any number of photos. Only the visible tiles exist, and their pages are fetched as needed.

import { api } from "./api.js";
import { failure, h, loading, notice, percent, put } from "./dom.js";
import { picture } from "./photo.js";

const PAGE = 120;
const SPARE_ROWS = 2;

export class Grid {
  selected = new Set();
  #pages = new Map();
  #tiles = new Map();
  #total = 0;
  #columns = 1;
  #side = 1;
  #current = 0;
  #sheet = h("div", { class: "sheet" });

  constructor(options, { onchoose, oncount }, signal) {
    Object.assign(this, { options, onchoose, oncount });
    this.element = h("div", { class: "grid", tabindex: 0, role: "listbox", "aria-label": "Photos", onscroll: () => this.#draw(), onkeydown: (event) => this.#key(event) }, loading("Loading photos…"));
    const watcher = new ResizeObserver(() => this.#draw());
    watcher.observe(this.element);
    signal.addEventListener("abort", () => watcher.disconnect());
    this.reload();
  }

  async reload() {
    this.#pages = new Map();
    try {
      this.#total = (await this.#page(Math.floor((this.#tiles.keys().next().value ?? 0) / PAGE))).total;
    } catch (error) {
      return put(this.element, failure(error, () => this.reload()));
    }
    this.oncount?.(this.#total);
    if (!this.#total) return put(this.element, notice("No photos match", "Try fewer filters."));
    if (!this.#sheet.parentNode) put(this.element, this.#sheet);
    for (const [place, tile] of this.#tiles) this.#fill(tile, place);
    this.#draw();
  }

  async photo(place) {
    return place >= 0 && place < this.#total ? (await this.#page(Math.floor(place / PAGE))).images[place % PAGE] : undefined;
  }

  mark() {
    for (const [place, tile] of this.#tiles) {
      tile.ariaSelected = this.selected.has(tile.photo?.id);
      tile.classList.toggle("current", place === this.#current);
    }
    this.element.setAttribute("aria-activedescendant", `tile-${this.#current}`);
  }

  #page(number) {
    const pages = this.#pages;
    if (!pages.has(number)) {
      pages.set(number, api("GET", "images", { ...this.options, offset: number * PAGE, limit: PAGE }));
      pages.get(number).catch(() => pages.delete(number));
    }
    return pages.get(number);
  }

  #draw() {
    const { clientHeight, scrollTop } = this.element;
    const width = this.#sheet.clientWidth;
    if (!width) return;
    this.#columns = Math.max(3, Math.floor(width / 170));
    const side = (this.#side = width / this.#columns);
    this.#sheet.style.height = `${Math.ceil(this.#total / this.#columns) * side}px`;
    const first = Math.max(0, Math.floor(scrollTop / side) - SPARE_ROWS) * this.#columns;
    const stop = Math.min(this.#total, (Math.ceil((scrollTop + clientHeight) / side) + SPARE_ROWS) * this.#columns);
    for (const [place, tile] of this.#tiles) {
      if (place >= first && place < stop) continue;
      tile.querySelector("img")?.removeAttribute("src");
      tile.remove();
      this.#tiles.delete(place);
    }
    for (let place = first; place < stop; place++) {
      const tile = this.#tiles.get(place) ?? this.#add(place);
      const [x, y] = [place % this.#columns, Math.floor(place / this.#columns)];
      Object.assign(tile.style, { width: `${side}px`, height: `${side}px`, left: `${x * side}px`, top: `${y * side}px` });
    }
    this.mark();
  }

  #add(place) {
    const tile = h("div", { class: "tile", role: "option", id: `tile-${place}`, onclick: (event) => this.#choose(place, event) });
    this.#sheet.append(tile);
    this.#tiles.set(place, tile);
    // A tile that is only scrolled past asks for nothing.
    setTimeout(() => tile.isConnected && this.#fill(tile, place), this.#pages.has(Math.floor(place / PAGE)) ? 0 : 80);
    return tile;
  }

  async #fill(tile, place) {
    const photo = await this.photo(place).catch(() => undefined);
    if (!photo) return put(tile, h("span", { class: "missing" }, "not loaded"));
    const guess = photo.classes && `${photo.classes[0]}?${photo.confidence == null ? "" : ` ${percent(photo.confidence)}`}`;
    const badge = (photo.label ?? guess) && h("span", { class: photo.label ? "badge" : "badge guess" }, photo.label ?? guess);
    put(tile, tile.photo?.id === photo.id ? tile.firstChild : picture(photo), badge);
    Object.assign(tile, { photo, title: photo.path });
    this.mark();
  }

  async #choose(place, event) {
    const from = this.#current;
    this.#current = place;
    const photo = await this.photo(place);
    if (photo) await this.onchoose(photo, place, event.shiftKey ? from : place);
    this.mark();
  }

  #key(event) {
    if (event.target !== this.element) return;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.#columns, ArrowDown: this.#columns, Home: -Infinity, End: Infinity };
    if (event.key === "Enter" || event.key === " ") this.#choose(this.#current, event);
    else if (event.key in steps) {
      this.#current = Math.max(0, Math.min(this.#total - 1, this.#current + steps[event.key]));
      const top = Math.floor(this.#current / this.#columns) * this.#side;
      this.element.scrollTop = Math.min(top, Math.max(this.element.scrollTop, top + this.#side - this.element.clientHeight));
      this.#draw();
    } else return;
    event.preventDefault();
  }
}
