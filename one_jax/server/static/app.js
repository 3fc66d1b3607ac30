// Shows the view that the address names. A picture that is dropped or pasted anywhere starts a search.

import { api } from "./api.js";
import { browse } from "./browse.js";
import { h, load, put } from "./dom.js";
import { duplicates } from "./duplicates.js";
import { label } from "./label.js";
import { search, searchFor } from "./search.js";
import { status } from "./status.js";

const VIEWS = { browse, search, label, duplicates, status };
let leaving = new AbortController();

function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [asked, rest] = location.hash.slice(1).split("?");
  const name = Object.hasOwn(VIEWS, asked) ? asked : "browse";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  document.querySelector("dialog")?.close();
  const view = h("section", { class: `view ${name}` });
  put(document.querySelector("main"), view);
  const state = Object.fromEntries(new URLSearchParams(rest));
  load(view, "Loading…", async () => VIEWS[name](state, await api("GET", "info"), signal));
}

addEventListener("hashchange", show);
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  searchFor(event.dataTransfer.files[0]);
});
addEventListener("paste", (event) => searchFor(event.clipboardData.files[0]));
show();
