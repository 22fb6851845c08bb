/** @file Holds what the server says of the set as a whole. */

import { get } from "./api.js";

/** The set's name, table, parts, queues and so on. It is empty until `loadSet` has finished. */
export const set = {};

/** Fills in `set`. */
export async function loadSet() {
  Object.assign(set, await get("set"));
}
