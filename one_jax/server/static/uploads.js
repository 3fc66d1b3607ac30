// Keeps the latest dropped pictures in the browser, so that back, forward and reload find them.

const KEPT = 30;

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

export async function remember(file) {
  // A File only points at the disk, and fails once the file changes.
  const blob = new Blob([await file.arrayBuffer()]);
  const store = await pictures();
  const key = await done(store.add(blob));
  store.delete(IDBKeyRange.upperBound(key - KEPT));
  return key;
}

export async function recall(key) {
  const blob = await done((await pictures()).get(Number(key)));
  if (!blob) throw new Error("This browser no longer has that picture. Drop it here again.");
  return blob;
}
