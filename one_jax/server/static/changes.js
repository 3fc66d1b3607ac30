// Saves changes of labels one at a time, in the order they were made, whichever view is shown by then.

import { toast } from "./dom.js";

// Each entry undoes one change.
export const history = [];
// Sends "begin" when a change is made, and "end" when the last one has been saved or has failed.
export const saving = new EventTarget();
let [turns, unsaved] = [Promise.resolve(), 0];

export function change(make) {
  unsaved++;
  turns = turns
    .then(make)
    .catch((error) => toast(error.message))
    .finally(() => --unsaved || saving.dispatchEvent(new Event("end")));
  saving.dispatchEvent(new Event("begin"));
}

export const canUndo = () => history.length + unsaved > 0;

export function undo() {
  if (canUndo()) change(() => history.at(-1)?.().then(() => history.pop()));
}

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
