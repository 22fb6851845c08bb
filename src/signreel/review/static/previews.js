/** @file Fetches the small previews that tiles play, a few at a time, and keeps the latest ones. */

import { getBundle } from "./api.js";

// A browser opens six connections to a host, and a decision must never wait for one.
const MOST_REQUESTS = 3;
const MOST_KEPT_BYTES = 48_000_000;

const kept = new Map();
let keptBytes = 0;
const waiting = [];
let requests = 0;

/** Returns a clip's preview, with at most `side` pixels on its long side. Aborting `signal` gives up its turn. */
export async function fetchPreview(id, side, signal) {
  const key = `${side} ${id}`;
  const preview = kept.get(key) ?? (await inTurn(() => getBundle("preview", { id, side }, signal)));
  keep(key, preview);
  return preview;
}

async function inTurn(request) {
  if (requests < MOST_REQUESTS) {
    requests += 1;
  } else {
    await new Promise((resolve) => waiting.push(resolve));
  }
  try {
    return await request();
  } finally {
    const startNext = waiting.shift();
    if (startNext) {
      startNext();
    } else {
      requests -= 1;
    }
  }
}

function forget(key) {
  keptBytes -= kept.get(key)?.bytes ?? 0;
  kept.delete(key);
}

function keep(key, preview) {
  // A map keeps the order of insertion, so its first key is the one that was used longest ago.
  forget(key);
  kept.set(key, preview);
  keptBytes += preview.bytes;
  while (keptBytes > MOST_KEPT_BYTES) {
    forget(kept.keys().next().value);
  }
}
