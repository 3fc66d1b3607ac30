// Builds elements. Text is only ever appended as text, so a name cannot become markup.

function filled(element, properties, children) {
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return put(element, ...children);
}

export const h = (tag, properties, ...children) => filled(document.createElement(tag), properties, children);

export const svg = (tag, properties, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

export function put(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child || child === 0));
  return element;
}

// As `put`, but `kept`, which is one of the old children and one of the new, stays in place with its focus.
export function putAround(element, kept, ...children) {
  if (!kept) return put(element, ...children);
  for (const child of [...element.children]) if (child !== kept) child.remove();
  kept.before(...children.slice(0, children.indexOf(kept)));
  kept.after(...children.slice(children.indexOf(kept) + 1));
  return element;
}

export const button = (text, onclick, properties) => h("button", { type: "button", onclick, ...properties }, text);

export const notice = (title, ...more) => h("div", { class: "notice" }, h("h2", {}, title), more.map((part) => h("p", {}, part)));

export const loading = (text) => h("div", { class: "notice", "aria-busy": "true" }, h("span", { class: "spinner" }), h("p", {}, text));

export const failure = (error, retry) =>
  h("div", { class: "notice error", role: "alert" }, h("h2", {}, "That did not work"), h("p", {}, error.message), retry && button("Try again", retry));

// Shows a wait in `element`, and then what `make` returns or why it failed. The latest call wins.
export async function load(element, waiting, make) {
  const turn = (element.turn = Symbol());
  if (waiting) put(element, loading(waiting));
  const content = await make().catch((error) => failure(error, () => load(element, waiting, make)));
  if (element.turn === turn) put(element, content);
}

export function toast(text) {
  const box = put(document.getElementById("toast"), text);
  clearTimeout(box.timer);
  box.timer = setTimeout(() => put(box), 6000);
}

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 1000);
}

export const isTyping = (event) => event.target.matches?.("input, select, textarea");
export const fileName = (path) => path.split(/[\\/]/).at(-1);
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const bytes = (count) => (count < 1e6 ? `${Math.ceil(count / 1e3)} kB` : `${(count / 1e6).toFixed(1)} MB`);
export const facts = (pairs) => h("dl", {}, Object.entries(pairs).flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : [])));
