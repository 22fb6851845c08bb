/** @file Shows what the address asks for: a view's clips or a finding, and perhaps one clip large. */

import { address, go, linkTo, linkToOnly, viewParameters } from "./address.js";
import { asSentence } from "./api.js";
import { cursor } from "./cursor.js";
import { byId, quoted } from "./dom.js";
import { announce, on } from "./events.js";
import { firstOpenFinding, openFinding } from "./findings.js";
import { Listing, ViewListing } from "./listings.js";
import { looping } from "./loops.js";
import { notifyOfError } from "./notices.js";
import { set } from "./set.js";
import { recall, remember } from "./stored.js";
import { closeViewer, isViewing, showInViewer } from "./viewer.js";

const MOST_REMEMBERED_VIEWS = 30;
// Browsers refuse to change the address many times a second, as holding an arrow key would.
const ADDRESS_MILLISECONDS = 150;

/** For each recent view, this has the id of the clip that had the cursor, so that Back and a reload return to it. */
const cursorIds = new Map(recall(sessionStorage, "cursors", []));
let shownView = null;
let loading = new AbortController();
let addressTimer = null;

async function indexOfClip(listing, id) {
  const held = [...listing.rows].find(([, row]) => row.id === id);
  if (held) {
    return held[0];
  }
  const ids = await listing.ids(0, listing.count);
  return ids.indexOf(id);
}

/** Returns the listing that the parameters ask for, with the words to show if it is empty. */
async function fetchListing(parameters, signal) {
  const queue = parameters.get("tab");
  try {
    if (queue === null) {
      return { listing: await ViewListing.open(parameters, signal), whyEmpty: "No clip meets these filters." };
    }
    const hint = set.queues.find((each) => each.name === queue)?.hint || "nothing was found";
    const number = Number.parseInt(parameters.get("item"), 10) || 0;
    return { listing: await openFinding(queue, number, signal), whyEmpty: asSentence(hint) };
  } catch (error) {
    signal.throwIfAborted();
    return { listing: Listing.empty(), whyEmpty: error.message };
  }
}

async function showView(parameters, signal) {
  const view = String(parameters);
  const { listing, whyEmpty } = await fetchListing(parameters, signal);
  const index = cursorIds.has(view) ? await indexOfClip(listing, cursorIds.get(view)) : 0;
  signal.throwIfAborted();

  const queue = parameters.get("tab");
  byId("filters").hidden = queue !== null;
  byId("toolbar").hidden = queue !== null;
  byId("findings").hidden = !listing.isFinding;
  byId("grid-message").hidden = listing.count > 0;
  byId("grid-message").textContent = whyEmpty;
  looping.areInStep = queue === "duplicates";
  closeViewer();
  shownView = view;
  cursor.show(listing, index);
}

async function showClip(id, signal) {
  const index = cursor.row?.id === id ? cursor.index : await indexOfClip(cursor.listing, id);
  signal.throwIfAborted();
  if (index >= 0) {
    cursor.moveTo(index);
    showInViewer(id);
  } else if (shownView !== "") {
    // A decision may have taken the clip out of the view since the address was noted.
    go(linkToOnly({ clip: id }), { replaces: true });
  } else {
    go(linkTo({ clip: null }), { replaces: true });
    throw new Error(`This set has no clip ${quoted(id)}.`);
  }
}

async function showAddress(signal) {
  const parameters = viewParameters();
  if (parameters.has("tab") && !parameters.has("item")) {
    const item = await firstOpenFinding(parameters.get("tab"), signal).catch(() => 0);
    signal.throwIfAborted();
    go(linkTo({ item }), { replaces: true });
    return;
  }
  if (String(parameters) !== shownView) {
    await showView(parameters, signal);
  }
  const id = address().get("clip");
  if (id === null) {
    closeViewer();
  } else {
    await showClip(id, signal);
  }
}

async function followAddress() {
  clearTimeout(addressTimer);
  loading.abort();
  loading = new AbortController();
  await cursor.waitFor(showAddress(loading.signal)).catch(notifyOfError);
  // A link that was clicked would otherwise take the next Enter for itself.
  if (document.activeElement.matches("a, body")) {
    byId(isViewing() ? "viewer" : "grid").focus();
  }
  announce("rows");
}

function followCursor() {
  const id = cursor.row?.id;
  if (id === undefined) {
    return;
  }
  cursorIds.delete(shownView);
  cursorIds.set(shownView, id);
  remember(sessionStorage, "cursors", [...cursorIds].slice(-MOST_REMEMBERED_VIEWS));
  if (isViewing() && !cursor.isWaiting) {
    showInViewer(id);
    clearTimeout(addressTimer);
    addressTimer = setTimeout(() => history.replaceState(null, "", linkTo({ clip: id })), ADDRESS_MILLISECONDS);
  }
}

/** Shows the clip that has the cursor large. */
export function openClip() {
  if (cursor.row) {
    go(linkTo({ clip: cursor.row.id }));
  }
}

/** Goes back from the large clip to the grid. */
export function closeClip() {
  go(linkTo({ clip: null }));
}

/** Returns where the cursor stands, for `returnTo`. */
export function currentPlace() {
  return { view: shownView, id: cursor.row?.id };
}

/** Puts the cursor back in a place, so that the user sees what an undo has changed. */
export async function returnTo({ view, id }) {
  if (view !== shownView) {
    cursorIds.set(view, id);
    go(`#${view}`);
    return;
  }
  const index = await cursor.waitFor(indexOfClip(cursor.listing, id));
  if (index >= 0 && view === shownView) {
    cursor.moveTo(index);
  }
}

/** Shows what the address asks for, now and whenever it changes. */
export function startScreens() {
  on(["address"], followAddress);
  on(["cursor", "rows"], followCursor);
  announce("address");
}
