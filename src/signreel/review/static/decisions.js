/** @file Turns what the user asks for into decisions, on the selection or else on the clip that has the cursor. */

import { get } from "./api.js";
import { cursor } from "./cursor.js";
import { byId, fill, quoted, userText } from "./dom.js";
import { hasFinding, moveToFinding } from "./findings.js";
import { indexesInSight, isPlaying, scrollCursorToTop } from "./grid.js";
import { openSuggestion } from "./marks.js";
import { notify } from "./notices.js";
import { counted } from "./numbers.js";
import { ask } from "./prompt.js";
import { save, withUnsaved } from "./saving.js";
import { currentPlace } from "./screens.js";
import { trimCells, withoutSeconds } from "./trims.js";
import { isViewing } from "./viewer.js";

// Each clip's trim needs its own times, and is saved by itself.
const MOST_TRIMMED_AT_ONCE = 200;
const NO_DECISIONS = { drop: "", label: "", signer: "", split: "", trim_start: null, trim_end: null };

/** In the viewer the selection is out of sight, so it must not be what a key changes. */
function usesSelection() {
  return cursor.selectedIds.size > 0 && !isViewing();
}

/** Returns whether it is certain which clips a decision would reach. */
export function hasTarget() {
  return !cursor.isWaiting && (usesSelection() || cursor.row !== undefined);
}

/** Returns the `ids` that a decision reaches and a `name` for them, with the `row` if that is the cursor's clip. */
function target() {
  if (usesSelection()) {
    return { ids: [...cursor.selectedIds], name: counted(cursor.selectedIds.size, "clip"), row: null };
  }
  const row = withUnsaved(cursor.row);
  return { ids: [row.id], name: quoted(row.label || row.id), row };
}

/** Says at the foot of the page which clips a decision would reach. */
export function showTarget() {
  if (usesSelection()) {
    fill(byId("target"), `${counted(cursor.selectedIds.size, "clip")} selected`);
  } else {
    fill(byId("target"), cursor.row && userText(cursor.row.id));
  }
}

/** Saves a decision. Each change has the `ids` of some clips, and the cells to `set` for them. */
function decide(description, ...changes) {
  save({ description, changes, place: currentPlace() });
}

function isDecided(row) {
  return row !== undefined && ["kept", "dropped"].includes(withUnsaved(row).status);
}

/** Moves on from what was just decided: to the next clip, or in a finding to its next subject or the next finding. */
function moveOn() {
  const { listing } = cursor;
  const wasSelection = usesSelection();
  if (wasSelection) {
    cursor.selectNone();
  }
  if (!listing.isFinding) {
    cursor.moveTo(wasSelection ? cursor.index : cursor.index + 1);
  } else if (wasSelection || cursor.row.role === "subject") {
    moveOnInFinding();
  }
}

function moveOnInFinding() {
  const { listing } = cursor;
  const open = [...listing.rows].filter(([, row]) => row.role === "subject" && !isDecided(row)).map(([index]) => index);
  if (open.length > 0) {
    cursor.moveTo(open.find((index) => index > cursor.index) ?? open[0]);
  } else if (hasFinding(1)) {
    moveToFinding(1);
  }
}

/** Keeps the clips, which then count as seen. */
export function keep() {
  const { ids, name } = target();
  decide(`Kept ${name}`, { ids, set: { drop: "no" } });
  moveOn();
}

/** Drops the clips. */
export function drop() {
  const { ids, name } = target();
  decide(`Dropped ${name}`, { ids, set: { drop: "yes" } });
  moveOn();
}

/** Keeps each clip on the screen that nobody has decided on or proposed to drop, and shows the next screen. */
export function keepScreen() {
  const indexes = indexesInSight();
  if (indexes.length === 0) {
    return;
  }
  const rows = indexes.filter(isPlaying).map((index) => withUnsaved(cursor.listing.rowAt(index)));
  const ids = rows.filter((row) => row.status === "unseen" && row.role !== "example").map((row) => row.id);
  if (ids.length > 0) {
    decide(`Kept ${counted(ids.length, "clip")}`, { ids, set: { drop: "no" } });
  }
  if (cursor.listing.isFinding) {
    moveOnInFinding();
    return;
  }
  // A tile that has not begun to play was not kept, so it must not be scrolled past.
  const missed = indexes.find((index) => !isPlaying(index) && !isDecided(cursor.listing.rowAt(index)));
  cursor.moveTo(missed ?? indexes.at(-1) + 1);
  scrollCursorToTop();
}

/** Takes the clips back to how the set has them, and leaves only their notes. */
export function clearDecisions() {
  const { ids, name } = target();
  decide(`Cleared ${name}`, { ids, set: NO_DECISIONS });
}

/** Asks for a new label, signer or split. An empty answer restores the set's own. */
export async function rename(column) {
  const { ids, name, row } = target();
  const text = await ask({ title: `New ${column} for ${name}`, text: row?.[column], column });
  if (text === null) {
    return;
  }
  const description = text ? `Gave ${name} the ${column} ${quoted(text)}` : `Restored the ${column} of ${name}`;
  // Whoever relabels one clip has watched it. That must not overrule a drop, though.
  const alsoKeeps = column === "label" && text !== "" && row?.status === "unseen";
  decide(description, { ids, set: alsoKeeps ? { label: text, drop: "no" } : { [column]: text } });
  if (alsoKeeps) {
    moveOn();
  }
}

/** Asks for a note. */
export async function addNote() {
  const { ids, name, row } = target();
  const hint = "A note stays in the table, and never reaches a set.";
  const note = await ask({ title: `Note on ${name}`, text: row?.note, hint });
  if (note !== null) {
    decide(note ? `Added a note to ${name}` : `Took the note off ${name}`, { ids, set: { note } });
  }
}

/** Saves a trim that was made in the viewer. */
export function saveTrim(id, cells, kept) {
  decide(`Trimmed to frames ${kept.start + 1} to ${kept.end}`, { ids: [id], set: cells });
}

/** Asks how many seconds to cut off each end. */
export async function trimBySeconds() {
  const { ids, name } = target();
  if (ids.length > MOST_TRIMMED_AT_ONCE) {
    throw new Error(
      `At most ${MOST_TRIMMED_AT_ONCE} clips can be trimmed at once. For a whole set, use curate --trim.`,
    );
  }
  const hint = "Give the seconds to cut off the start and the end, as in 0.4 0.2. With 0 0, a clip is whole again.";
  const text = await ask({ title: `Trim ${name}`, hint });
  if (!text) {
    return;
  }
  const seconds = text.split(/,?\s+/).map((word) => Number(word.replace(",", ".")));
  if (seconds.length !== 2 || !seconds.every((each) => each >= 0)) {
    throw new Error(`A trim needs two numbers of seconds, as in 0.4 0.2, and not ${quoted(text)}.`);
  }
  notify(`Trimming ${name}…`);
  const changes = await cursor.waitFor(trimChanges(ids, seconds));
  decide(`Trimmed ${name}`, ...changes);
}

async function trimChanges(ids, [offStart, offEnd]) {
  const changes = [];
  for (const id of ids) {
    const { times } = await get("clip", { id });
    const kept = withoutSeconds(times, offStart, offEnd);
    if (kept.end <= kept.start) {
      throw new Error(`Nothing was trimmed, since that would leave no frame of ${quoted(id)}.`);
    }
    changes.push({ ids: [id], set: trimCells(times, kept) });
  }
  return changes;
}

/** Returns the decision that `audit` or the model suggests for what is shown, or null if there is none. */
export function suggestion() {
  if (!hasTarget() || usesSelection()) {
    return null;
  }
  const { listing } = cursor;
  if (listing.queue === "duplicates") {
    return listing.isWhole ? suggestionForCopies(listing.subjects.map(withUnsaved)) : null;
  }
  const { ids, name, row } = target();
  if (row.status === "proposed" && !listing.item?.suggested) {
    return { description: `Dropped ${name}`, changes: [{ ids, set: { drop: "yes" } }] };
  }
  const label = (row.role === "subject" && listing.item.suggested) || openSuggestion(row);
  if (!label || label === row.label) {
    return null;
  }
  const cells = row.status === "unseen" ? { label, drop: "no" } : { label };
  return { description: `Gave ${name} the label ${quoted(label)}`, changes: [{ ids, set: cells }] };
}

function suggestionForCopies(rows) {
  const spare = rows.filter((row) => row.status === "proposed").map((row) => row.id);
  const staying = rows.filter((row) => row.status === "unseen").map((row) => row.id);
  // If the user has dropped the clip that audit meant to stay, dropping its copies too would lose the footage.
  const oneStays = rows.some((row) => ["unseen", "kept"].includes(row.status));
  if (spare.length === 0 || !oneStays) {
    return null;
  }
  const changes = [
    { ids: spare, set: { drop: "yes" } },
    { ids: staying, set: { drop: "no" } },
  ];
  return {
    description: `Dropped ${counted(spare.length, "spare clip")}`,
    changes: changes.filter((change) => change.ids.length > 0),
  };
}

/** Makes the decision that is suggested. */
export function acceptSuggestion() {
  const { description, changes } = suggestion();
  decide(description, ...changes);
  moveOn();
}
