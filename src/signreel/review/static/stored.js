/** @file Keeps small values in the browser's storage. A full store is no fault, and only forgets them. */

/** Returns the value under a key of `localStorage` or `sessionStorage`, or else `fallback`. */
export function recall(storage, key, fallback) {
  return JSON.parse(storage.getItem(key)) ?? fallback;
}

/** Stores a value, and returns whether there was room for it. If there was not, the key's earlier value goes too. */
export function remember(storage, key, value) {
  try {
    storage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    storage.removeItem(key);
    return false;
  }
}
