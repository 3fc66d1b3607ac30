import { address, go, open, placeKey } from "../address.js";
import { api } from "../api.js";
import { current, progress } from "../changes.js";
import { h } from "../dom.js";
import { filterControls, filteredFailure, nothingPasses, viewQuery } from "../filters.js";
import { Grid } from "../grid.js";
import { classSizes } from "../labelling.js";
import { Resource } from "../resource.js";
import { labelsVersion, photosVersion } from "../server.js";
import { ofIds, viewer } from "../viewer.js";
import { button, waiting } from "../widgets.js";
import { counted } from "../words.js";
import { groups } from "./groups.js";

/** @import {Listing, Photo} from "../types.js" */

/** The photos that pass the filters, in a grid of their own. */
export class PhotoList {
  grid = new Grid();
  /** @type {Resource<Listing & {key: string, askedAt: number}>} */
  #listings = new Resource();

  /** @param {Set<number>} [selected] */
  draw(selected) {
    const [query, key] = [viewQuery(), placeKey("pane")];
    const byLabels = query.label || query.show || query.predicted || query.order;
    const askedAt = progress.saved;
    const load = async () => ({ ...(await api("GET", "ids", query)), key, askedAt });
    /** Whether a change that the list does not know of may have taken it out. @param {number} id */
    const mayHaveLeft = (id) => {
      const own = byLabels && current(/** @type {Photo} */ ({ id }), reply.value?.askedAt ?? 0);
      return Boolean(own && (own.label || own.cleared));
    };
    const reply = this.#listings.get(key, byLabels ? labelsVersion() : photosVersion(), load);
    const listing = reply.value ?? (reply.error ? undefined : this.#listings.last);
    const ids = listing?.ids ?? [];
    const large = viewer(ofIds(ids, (place) => this.grid.reveal(place)));
    let content = reply.error ? filteredFailure(reply) : reply.value ? nothingPasses() : waiting("Listing the photos…");
    if (listing && ids.length)
      content = this.grid.draw(listing.key, listing, { open: (id) => open({ open: `${id}` }), selected });
    const count = h("span", { class: "count" }, reply.value ? counted(ids.length, "photo") : !reply.error && "…");
    return { ids: reply.value?.ids, mayHaveLeft, content, large, count, jumper: ids.length > 0 && this.grid.jumper() };
  }
}

const list = new PhotoList();

export function browse() {
  const inGroups = Boolean(address.options.groups);
  const tab = (/** @type {string} */ text, /** @type {boolean} */ own) =>
    button(text, () => go({ groups: own ? "1" : undefined, group: undefined }), { "aria-pressed": own === inGroups });
  const shown = inGroups ? undefined : list.draw();
  const controls = [
    h("div", { class: "tabs" }, tab("By date", false), tab("Groups", true)),
    filterControls(classSizes(), true),
  ];
  return [
    h("div", { class: "bar" }, controls, shown?.jumper, shown?.count),
    shown ? [shown.content, shown.large] : groups(),
  ];
}
