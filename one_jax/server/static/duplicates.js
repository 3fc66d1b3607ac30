import { api, go } from "./api.js";
import { button, bytes, counted, download, h, load, notice, put, toast } from "./dom.js";
import { openPhoto, picture } from "./photo.js";

const AT_A_TIME = 50;
const KINDS = { keep: "Keep", identical: "Identical", copy: "Copy", crop: "Crop", similar: "Similar" };

export function duplicates(state) {
  const [list, count] = [h("div", { class: "results" }), h("span", { class: "count" })];
  let groups = [];
  let shown = AT_A_TIME;
  const spares = () => groups.flatMap((group) => group.spares);
  const exporting = button("Export the spares", () => download("spares.txt", spares().map((path) => `${path}\n`).join("")), { disabled: true });

  async function dismiss(group) {
    try {
      await api("POST", "not-duplicates", {}, { ids: group.ids });
    } catch (error) {
      return toast(error.message);
    }
    groups = groups.filter((other) => other !== group);
    put(list, drawn());
  }

  function drawn() {
    put(count, `${counted(groups.length, "group")}, ${counted(spares().length, "spare")}`);
    // A line break in a name would make two paths of it, and one might be a photo to keep.
    exporting.disabled = !spares().length || spares().some((path) => /[\r\n]/.test(path));
    if (!groups.length) return notice("No duplicates", "Every photo is there only once.");
    const more = () => {
      shown += AT_A_TIME;
      put(list, drawn());
    };
    return [...groups.slice(0, shown).map((group) => groupCard(group, () => dismiss(group))), groups.length > shown && button("Show more", more)];
  }

  load(list, "Comparing photos. A large index takes some minutes…", async () => {
    groups = await api("GET", "duplicates", { similar: state.similar });
    return drawn();
  });
  const onchange = (event) => go("duplicates", { similar: event.target.checked });
  return [h("div", { class: "bar" }, h("label", {}, h("input", { type: "checkbox", checked: Boolean(state.similar), onchange }), "Similar shots too"), exporting, count), list];
}

function groupCard(group, dismiss) {
  const cards = group.ids.map((id, n) =>
    h("button", { class: "card", onclick: () => openPhoto(id) }, picture({ id, path: group.paths[n] }), h("span", { class: `kind ${group.kinds[n]}` }, KINDS[group.kinds[n]]),
      h("b", {}, `${group.sizes[n].join(" × ")}, ${bytes(group.bytes[n])}`), h("small", { class: "path" }, group.paths[n])));
  return h("article", { class: "panel" }, h("div", { class: "row spread" }, h("h3", {}, `Keep the first: ${group.reason}`), button("Not duplicates", dismiss)), h("div", { class: "cards" }, cards));
}
