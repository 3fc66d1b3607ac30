import { counted, h, put } from "./dom.js";
import { chosenFilters, filterControls } from "./filters.js";
import { Grid } from "./grid.js";
import { openPhoto } from "./photo.js";

export async function browse(state, info, signal) {
  const count = h("span", { class: "count" });
  const onchoose = (photo, place) =>
    openPhoto(photo.id, async (by) => {
      const next = await grid.photo(place + by);
      if (next) place += by;
      return next?.id;
    });
  const grid = new Grid(chosenFilters(state), { onchoose, oncount: (total) => put(count, counted(total, "photo")) }, signal);
  return [h("div", { class: "bar" }, await filterControls("browse", state, info), count), grid.element];
}
