import { api, go, request, thumbnail } from "./api.js";
import { button, fileName, h, load, notice, put, svg, toast } from "./dom.js";
import { chosenFilters, filterControls } from "./filters.js";
import { canvas, openPhoto, outline } from "./photo.js";
import { recall, remember } from "./uploads.js";

const RESULTS = 24;
const LEAST_DRAG = 8;

export async function searchFor(file) {
  if (file) await remember(file).then((upload) => go("search", { upload }), (error) => toast(error.message));
}

export async function search(state, info, signal) {
  const chooser = h("input", { type: "file", hidden: true, onchange: () => searchFor(chooser.files[0]) });
  const choose = (properties) => button("Choose a picture", () => chooser.click(), properties);
  const bar = h("div", { class: "bar" }, chooser, choose(), info.text && wordsForm(state), await filterControls("search", state, info));
  if (!state.id && !state.upload && !state.text) {
    const words = info.text ? "Or type what to look for." : "To search by words too, run one-jax index with --text.";
    return [bar, h("div", { class: "drop" }, notice("Drop or paste a picture", "A crop, a screenshot or a photo of a print will do.", choose({ class: "primary" }), words))];
  }
  const body = h("div", { class: "split" });
  load(body, "Reading the picture…", async () => {
    const [asked, results] = [await askedPicture(state, signal), h("div", { class: "results" })];
    const shared = svg("g");
    load(results, "Searching…", async () => {
      const options = { id: state.id, box: state.box, text: state.text, not: state.not, top: RESULTS, ...chosenFilters(state) };
      return listed(await api("POST", "search", options, asked?.blob), (match) => put(shared, outline(match.query_outline)));
    });
    return [asked && queryPane(state, asked, shared), results];
  });
  return [bar, body];
}

function wordsForm(state) {
  const field = (name, placeholder) => h("input", { type: "search", name, placeholder, "aria-label": placeholder, value: state[name] });
  const onsubmit = (event) => {
    event.preventDefault();
    go("search", { ...state, ...Object.fromEntries(new FormData(event.target)) });
  };
  return h("form", { class: "row words", onsubmit }, field("text", "Words to look for"), field("not", "But not"), h("button", {}, "Search"));
}

async function askedPicture(state, signal) {
  if (state.id) return { href: thumbnail(state.id, true), size: (await api("GET", `images/${Number(state.id)}`)).size };
  if (!state.upload) return undefined;
  const blob = await recall(state.upload);
  const preview = await request("POST", "preview", {}, blob);
  const href = URL.createObjectURL(await preview.blob());
  signal.addEventListener("abort", () => URL.revokeObjectURL(href));
  return { blob, href, size: preview.headers.get("X-Size").split(",").map(Number) };
}

function queryPane(state, { href, size }, shared) {
  const frame = svg("polygon", { class: "asked" });
  const drawn = canvas(href, size, shared, frame);
  const draw = ([x0, y0, x1, y1]) => frame.setAttribute("points", [x0, y0, x1, y0, x1, y1, x0, y1].join(" "));
  const ask = (box) => go("search", { ...state, box: box?.map(Math.round).join(",") });
  const inside = (values) => values.map((value, n) => Math.max(0, Math.min(size[n % 2], value)));
  const place = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(drawn.getScreenCTM().inverse());
    return inside([x, y]);
  };
  let box = state.box?.split(",").map(Number);
  let start;
  if (box) draw(box);
  drawn.onpointerdown = (event) => {
    start = event;
    drawn.setPointerCapture(event.pointerId);
  };
  drawn.onpointermove = (event) => start && draw([...place(start), ...place(event)]);
  drawn.onpointerup = (event) => {
    const from = start;
    start = undefined;
    if (!from || Math.min(Math.abs(from.clientX - event.clientX), Math.abs(from.clientY - event.clientY)) < LEAST_DRAG) return draw(box ?? [0, 0, 0, 0]);
    const [a, b] = [place(from), place(event)];
    ask([Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[0], b[0]), Math.max(a[1], b[1])]);
  };
  drawn.onkeydown = (event) => {
    if (event.key === "Enter") return ask(box);
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    box ??= [0.25, 0.25, 0.75, 0.75].map((share, n) => share * size[n % 2]);
    box = inside(box.map((value, n) => value + (event.shiftKey && n < 2 ? 0 : (step[n % 2] * size[n % 2]) / 20)));
    draw(box);
  };
  Object.assign(drawn, { tabIndex: 0, ariaLabel: "The query. Arrow keys move a box, with Shift they size it, and Enter searches." });
  const hint = state.box ? button("Use the whole picture", () => ask()) : "Draw a box to search for a part of it.";
  return h("aside", { class: "query" }, drawn, h("p", {}, hint));
}

function listed(result, showShared) {
  const cards = (matches) =>
    h("div", { class: "cards" }, matches.map((match) => {
      const point = () => match.verified && showShared(match);
      const note = [match.offline && "offline", match.label, `distance ${match.distance.toFixed(2)}`].filter(Boolean).join(" · ");
      return h("button", { class: match.verified ? "card verified" : "card", title: match.path, onclick: () => openPhoto(match.id), onpointerenter: point, onfocus: point },
        canvas(thumbnail(match.id), match.size, outline(match.outline)), h("b", {}, fileName(match.path)), h("small", {}, note));
    }));
  if (!result.matches.length) return notice("No photos match", "Try fewer filters.");
  if (result.text !== null) return [h("h2", {}, "Best matches"), cards(result.matches)];
  const [found, rest] = [true, false].map((kind) => result.matches.filter((match) => match.verified === kind));
  if (result.found) showShared(found[0]);
  const verdict = result.verdict[0].toUpperCase() + result.verdict.slice(1);
  return [h("h2", { class: result.found ? "verdict found" : "verdict" }, verdict), result.found && cards(found), rest.length > 0 && h("h3", {}, "Look-alikes"), cards(rest)];
}
