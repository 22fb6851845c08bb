/** @file Limits numbers, and words them for people. */

/** Returns the number from `least` to `most` that is nearest to `value`. */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}

/** Returns the integers from `start` up to, but not including, `end`. */
export function range(start, end) {
  return Array.from({ length: Math.max(end - start, 0) }, (_, offset) => start + offset);
}

/** Returns the index of the last item whose `key` is at most `value`, or 0 if there is none. The keys must ascend. */
export function lastAtMost(items, value, key = (item) => item) {
  let low = 0;
  let high = items.length - 1;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (key(items[middle]) <= value) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

/** Returns a count with commas between its thousands. */
export function formatCount(count) {
  return count.toLocaleString("en");
}

/** Returns a count with its noun, such as "1 clip" or "2,000 clips". */
export function counted(count, noun) {
  const ending = count === 1 ? "" : "s";
  return `${formatCount(count)} ${noun}${ending}`;
}

/** Returns a time such as "1.24 s". */
export function formatSeconds(seconds) {
  return `${seconds.toFixed(2)} s`;
}
