/**
 * @file Lets one part of the page hear of a change in another, without the two knowing each other.
 *
 * - "address": the address has changed.
 * - "listing": other clips are to be shown.
 * - "cursor": the cursor has moved.
 * - "rows": something that is shown of the clips has changed, such as a label or the selection.
 * - "table": the table has changed, and with it the counts.
 * - "saving": a decision has joined or left those that wait to be saved.
 */

const events = new EventTarget();

/** Calls `listener` after each change of the named kinds. */
export function on(names, listener) {
  for (const name of names) {
    events.addEventListener(name, () => listener());
  }
}

/** Tells the listeners of a change. */
export function announce(name) {
  events.dispatchEvent(new Event(name));
}
