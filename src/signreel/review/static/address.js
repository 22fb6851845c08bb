/**
 * @file Keeps what is shown in the page's address, so that it can be bookmarked and Back works.
 *
 * After the # come the parameters of the server's view, with `tab` and `item` for a finding and `clip` for the clip
 * that is shown large.
 */

import { announce } from "./events.js";

export const FILTERS = ["status", "split", "doubt", "signer", "label", "text", "where", "queue", "item"];

/** Returns the parameters in the address. */
export function address() {
  return new URLSearchParams(location.hash.slice(1));
}

/** Returns the parameters that decide which clips are listed. */
export function viewParameters() {
  const parameters = address();
  parameters.delete("clip");
  return parameters;
}

/** Returns a link to `parameters` with some changes. A change is a text, a list of texts, or null to take one out. */
export function linkTo(changes, parameters = address()) {
  for (const [name, change] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [change ?? []].flat()) {
      parameters.append(name, value);
    }
  }
  return `#${parameters}`;
}

/** Returns a link that has only these parameters. */
export function linkToOnly(parameters) {
  return linkTo(parameters, new URLSearchParams());
}

/** Follows a link. With `replaces`, Back does not return to the present address. */
export function go(link, { replaces = false } = {}) {
  if (replaces) {
    history.replaceState(null, "", link);
  } else if (link !== `#${address()}`) {
    history.pushState(null, "", link);
  }
  announce("address");
}

addEventListener("hashchange", () => announce("address"));
