// A view describes its elements, and this changes the page to match. Elements stay in place, so they keep
// their focus, text and scroll. Text is only ever set as text, so a name cannot become markup.

/** @typedef {Record<string, any>} Props `key` names an element among its siblings, and `hook` sees it once drawn. */
/** @typedef {{tag: string, props: Props, children: Child[]}} Wanted */
/** @typedef {Wanted | string | number | boolean | null | undefined | Children} Child */
/** @typedef {Child[]} Children */

const SVG_TAGS = new Set(["svg", "image", "polygon"]);
/** @type {WeakMap<Node, {key: string, props: Props}>} */
const drawn = new WeakMap();
/** @type {(() => void)[]} */
const hooks = [];
let draw = () => {};
let isDue = false;

/** @type {(tag: string, props?: Props | null, ...children: Child[]) => Wanted} */
export const h = (tag, props, ...children) => ({ tag, props: props ?? {}, children });

/** Call this after any change of state. The page is drawn before the next key is handled. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}

/** @type {(root: HTMLElement, view: () => Child) => void} */
export function mount(root, view) {
  /** @type {Element | null} */
  let opener = null;
  draw = () => {
    const focused = document.activeElement;
    const wasModal = Boolean(root.querySelector("dialog"));
    patch(root, [view()]);
    if (!wasModal && root.querySelector("dialog")) opener = focused;
    for (const hook of hooks.splice(0)) hook();
    if (focused && !focused.isConnected && document.activeElement === document.body) {
      const slot = focused.getAttribute("data-slot");
      const heir = (slot && root.querySelector(`[data-slot="${slot}"]`)) || root.querySelector("dialog");
      const back = wasModal && opener?.isConnected && opener !== document.body ? opener : null;
      const next = heir ?? back ?? root.querySelector("[data-home]") ?? root.querySelector("main");
      /** @type {HTMLElement | null} */ (next)?.focus({ preventScroll: true });
    }
    // An element that is moved among its siblings loses the focus too.
    if (focused instanceof HTMLElement && focused.isConnected && document.activeElement === document.body)
      focused.focus({ preventScroll: true });
  };
  redraw();
}

/**
 * Without a key, a child is known by its place in the code, so one that comes or goes moves no other.
 * @type {(children: Child[], path?: string) => [string, Wanted | string][]}
 */
const keyed = (children, path = "") =>
  children.flatMap((child, place) => {
    if (Array.isArray(child)) return keyed(child, `${path}${place}.`);
    if (child == null || child === "" || typeof child === "boolean") return [];
    if (typeof child !== "object") return [[`${path}${place}`, String(child)]];
    return [[`${path}${child.tag}:${child.props.key === undefined ? place : `=${child.props.key}`}`, child]];
  });

/** @type {(parent: Element, children: Child[]) => void} */
function patch(parent, children) {
  const wanted = new Map(keyed(children));
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key ?? "";
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    const before = drawn.get(node)?.props ?? {};
    drawn.set(node, { key, props: typeof child === "string" ? {} : child.props });
    if (typeof child !== "string") update(node, before, child);
    else if (node.nodeValue !== child) node.nodeValue = child;
  }
}

/** @param {Wanted | string} child */
function create(child) {
  if (typeof child === "string") return document.createTextNode(child);
  const { tag } = child;
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

/** @type {(element: any, before: Props, wanted: Wanted) => void} */
function update(element, before, { tag, props, children }) {
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (value === before[name] || ["key", "hook", "value", "checked"].includes(name)) continue;
    if (name.startsWith("on")) element[name] = value ?? null;
    else if (name === "style") Object.assign(element.style, value);
    else if (value == null || (value === false && !name.startsWith("aria-"))) element.removeAttribute(name);
    else element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
  }
  patch(element, children);
  // What is being typed stays, until the state itself changes.
  const isChanged = props.value !== before.value || tag === "select";
  if (isChanged && (tag === "option" || element.value !== (props.value ?? ""))) element.value = props.value ?? "";
  if ("checked" in props) element.checked = props.checked;
  if (props.hook) hooks.push(() => props.hook(element));
}
