// Saves changes of labels one at a time, in the order they were made, whichever view is shown by then.

import { toast } from "./dom.js";

// An entry is made with its change, so that an undo stays with the change that it was meant for.
const history = [];
// Sends "begin" when a change is made, and "end" when the last one has been saved or has failed.
export const saving = new EventTarget();
let [turns, unsaved] = [Promise.resolve(), 0];

export function inTurn(make, onfailure) {
  unsaved++;
  turns = turns
    .then(make)
    .catch((error) => {
      onfailure?.();
      toast(error.message);
    })
    .finally(() => --unsaved || saving.dispatchEvent(new Event("end")));
  saving.dispatchEvent(new Event("begin"));
}

// `make` saves a change, and gives the function that undoes it.
export function change(make) {
  const entry = { stands: true };
  history.push(entry);
  inTurn(async () => (entry.undo = await make()), () => (entry.stands = false));
}

export const isSaving = () => unsaved > 0;
export const lastChange = () => history.findLast((entry) => entry.stands);

export function undo() {
  const entry = lastChange();
  if (!entry) return;
  entry.stands = false;
  inTurn(() => entry.undo?.(), () => (entry.stands = true));
}

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
