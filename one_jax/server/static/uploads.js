// Keeps the latest dropped pictures in the browser, so that back, forward and reload find them.

import { Failure } from "./api.js";

const KEPT = 30;

/** @type {<T>(request: IDBRequest<T>) => Promise<T>} */
const done = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function pictures() {
  const opening = indexedDB.open("one_jax");
  opening.onupgradeneeded = () => opening.result.createObjectStore("pictures", { autoIncrement: true });
  return (await done(opening)).transaction("pictures", "readwrite").objectStore("pictures");
}

/** @param {File} file */
export async function remember(file) {
  // A dropped file only points at the disk, and fails once that changes.
  const copy = new File([await file.arrayBuffer()], file.name);
  const store = await pictures();
  const key = Number(await done(store.add(copy)));
  store.delete(IDBKeyRange.upperBound(key - KEPT));
  return key;
}

/** @type {(key: string) => Promise<File>} */
export async function recall(key) {
  const file = await done((await pictures()).get(Number(key) || 0));
  if (!file) throw new Failure("This browser no longer has that picture. Drop it here again.");
  return file;
}
