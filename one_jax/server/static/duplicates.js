import { api, go } from "./api.js";
import { button, bytes, counted, download, h, load, notice, put, toast } from "./dom.js";
import { openPhoto, picture } from "./photo.js";

const AT_A_TIME = 50;
const KINDS = { keep: "Keep", identical: "Identical", copy: "Copy", variant: "Variant", crop: "Crop", similar: "Similar" };

export function duplicates(state) {
  const [list, count] = [h("div", { class: "results" }), h("span", { class: "count" })];
  let groups = [];
  let shown = AT_A_TIME;
  const standing = () => groups.filter((group) => !group.decision);
  const spares = () => standing().flatMap((group) => group.spares);
  const exporting = button("Export the spares", () => download("spares.txt", spares().map((path) => `${path}\n`).join("")), { disabled: true });

  // A dismissed group stays in its place, so that it can be brought back.
  async function decide(group) {
    try {
      if (group.decision) await api("DELETE", `not-duplicates/${group.decision}`);
      group.decision = group.decision ? null : (await api("POST", "not-duplicates", {}, { ids: indexed(group) })).decision;
    } catch (error) {
      toast(error.message);
    }
    put(list, drawn());
  }

  function drawn() {
    put(count, `${counted(standing().length, "group")}, ${counted(spares().length, "spare")}`);
    // A line break in a name would make two paths of it, and one might be a photo to keep.
    exporting.disabled = !spares().length || spares().some((path) => /[\r\n]/.test(path));
    if (!groups.length) return notice("No duplicates", "No two of the files that could be compared are copies.");
    const more = () => {
      shown += AT_A_TIME;
      put(list, drawn());
    };
    return [...groups.slice(0, shown).map((group) => groupCard(group, () => decide(group))), groups.length > shown && button("Show more", more)];
  }

  load(list, "Comparing photos. A large index takes some minutes…", async () => {
    groups = await api("GET", "duplicates", { similar: state.similar });
    return drawn();
  });
  const onchange = (event) => go("duplicates", { similar: event.target.checked });
  return [h("div", { class: "bar" }, h("label", {}, h("input", { type: "checkbox", checked: Boolean(state.similar), onchange }), "Similar shots too"), exporting, count), list];
}

const indexed = (group) => group.ids.filter((id) => id !== null);

function groupCard(group, decide) {
  const onclick = ({ currentTarget }) => {
    currentTarget.disabled = true;
    decide();
  };
  if (group.decision) return h("article", { class: "panel row spread" }, h("span", {}, `${counted(indexed(group).length, "photo")} told apart`), button("Undo", onclick));
  const heading = group.spares.length ? `Keep the first: ${group.reason}` : "None of these is a spare";
  return h("article", { class: "panel" }, h("div", { class: "row spread" }, h("h3", {}, heading), indexed(group).length > 1 && button("Not duplicates", onclick)), h("div", { class: "cards" }, group.ids.map((_, n) => fileCard(group, n))));
}

// A video, or another file that is not indexed, has no id and no thumbnail.
function fileCard(group, n) {
  const [id, path, kind] = [group.ids[n], group.paths[n], group.kinds[n]];
  const about = [h("span", { class: `kind ${kind}` }, KINDS[kind]), h("b", {}, `${group.sizes[n][0] ? `${group.sizes[n].join(" × ")}, ` : ""}${bytes(group.bytes[n])}`), n > 0 && group.remarks[n] && h("span", {}, group.remarks[n]), h("small", { class: "path" }, path)];
  return id === null ? h("div", { class: "card" }, about) : h("button", { class: "card", onclick: () => openPhoto(id) }, picture({ id, path }), about);
}
