/**
 * @file Saves decisions in the order that they were made, takes them back, and follows changes made elsewhere.
 *
 * A decision shows on the page at once, and waits in the browser's storage until the server has written it. So one that
 * could not be saved outlives the tab, and the next page of the same table sends it.
 */

import { asSentence, get, post } from "./api.js";
import { cursor } from "./cursor.js";
import { announce } from "./events.js";
import { notify, notifyOfError, setProblem } from "./notices.js";
import { counted } from "./numbers.js";
import { set } from "./set.js";
import { recall, remember } from "./stored.js";

/**
 * @typedef {object} Decision
 * @property {string} description What was done, such as "Dropped 3 clips".
 * @property {{ids: string[], set: object}[]} changes The cells to write for each list of clips.
 * @property {object} place Where the cursor stood.
 */

const POLL_MILLISECONDS = 2000;
const MOST_UNDO_STEPS = 200;
// These statuses mean that the decision itself is at fault, so that sending it again would not help.
const REFUSALS = [400, 404, 413];
const STATUS_BY_DROP = { yes: "dropped", no: "kept", "": "unseen" };

/** Each has its `decision`, its `key` in the storage, and the `undos` of those of its changes that are saved. */
const unsaved = [];
/** A step has a decision's description and place, and the server's `undos` for it. */
const steps = { undo: [], redo: [] };
let hasFailed = false;
let polledRevision = null;
let lastTask = Promise.resolve();

/** Runs a task after all earlier ones, so that an old answer never overwrites a newer one. */
function inTurn(task) {
  const result = lastTask.then(task);
  lastTask = result.catch(() => undefined);
  return result;
}

function storageKey(kind) {
  return `${kind} ${JSON.stringify(set.table)} `;
}

/** Returns how many decisions wait to be saved, and whether the last attempt failed. */
export function savingState() {
  return { count: unsaved.length, hasFailed };
}

/** Returns a row as it will be once the waiting decisions are saved. */
export function withUnsaved(row) {
  let shown = row;
  for (const change of unsaved.flatMap((entry) => entry.decision.changes)) {
    if (change.ids.includes(row.id)) {
      shown = { ...withCells(shown, change.set), isUnsaved: hasFailed };
    }
  }
  return shown;
}

function withCells(row, { drop, ...cells }) {
  const changed = { ...row, ...cells, status: STATUS_BY_DROP[drop] ?? row.status };
  for (const column of ["label", "signer", "split"].filter((name) => cells[name] === "")) {
    changed[column] = column in row.was ? row.was[column] : row[column];
  }
  return changed;
}

/** Shows a decision at once, and saves it as soon as it can be. */
export function save(decision) {
  // The time comes first, so that the keys sort in the order of their decisions.
  const key = `${storageKey("unsaved")}${Date.now()} ${String(unsaved.length).padStart(6, "0")} ${Math.random()}`;
  const isStored = remember(localStorage, key, decision);
  unsaved.push({ decision, key, isStored, undos: [] });
  steps.redo = [];
  notify(decision.description);
  announce("saving");
  inTurn(sendUnsaved);
}

function takeAnswer({ clips, total, statuses, changed, command }) {
  Object.assign(set, { total, statuses, changed, command });
  cursor.listing.update(clips ?? []);
}

async function send(entry) {
  const wasSentByOtherTab = entry.isStored && localStorage.getItem(entry.key) === null;
  if (wasSentByOtherTab) {
    return;
  }
  for (const change of entry.decision.changes.slice(entry.undos.length)) {
    const answer = await post("decide", change);
    entry.undos.push(answer.undo);
    takeAnswer(answer);
  }
}

/** Takes an entry out of those that wait, and makes whatever was saved of it a step that can be undone. */
function finish(entry) {
  unsaved.splice(unsaved.indexOf(entry), 1);
  localStorage.removeItem(entry.key);
  if (entry.undos.length > 0) {
    const { description, place } = entry.decision;
    steps.undo.push({ description, place, undos: entry.undos });
    storeSteps();
  }
  announce("table");
}

async function sendUnsaved() {
  let failure = null;
  while (unsaved.length > 0 && !failure) {
    const [entry] = unsaved;
    try {
      await send(entry);
      finish(entry);
    } catch (error) {
      if (REFUSALS.includes(error.status)) {
        finish(entry);
        notifyOfError(new Error(`That decision was refused. ${error.message}`));
      } else {
        failure = error;
      }
    }
  }
  showFailure(failure);
}

function showFailure(error) {
  hasFailed = error !== null;
  const waiting = counted(unsaved.length, "decision");
  setProblem("saving", error ? `Not saved: ${waiting}. ${error.message} This page keeps trying.` : "");
  announce("saving");
}

function storeSteps() {
  steps.undo = steps.undo.slice(-MOST_UNDO_STEPS);
  remember(sessionStorage, storageKey("steps"), steps);
}

/** Reverses the last step of one list, and moves it to the other. Returns the step's place. */
async function reverseStep(from, to, verb) {
  const step = from.at(-1);
  if (!step) {
    return null;
  }
  const undos = [];
  let skipped = 0;
  for (const undo of step.undos.toReversed()) {
    const answer = await post("undo", { undo });
    undos.push(answer.undo);
    skipped += answer.skipped;
    takeAnswer(answer);
  }
  from.pop();
  to.push({ ...step, undos });
  storeSteps();
  const exception = skipped ? `, except for ${counted(skipped, "clip")} changed since` : "";
  notify(`${verb}: ${step.description}${exception}`);
  announce("table");
  announce("saving");
  return step.place;
}

/** Takes back the last decision, saved or not. Returns the place where it was made, or null if there is none. */
export function undo() {
  return inTurn(async () => {
    const entry = hasFailed ? unsaved.at(-1) : undefined;
    if (!entry) {
      return reverseStep(steps.undo, steps.redo, "Undone");
    }
    finish(entry);
    notify(`Undone: ${entry.decision.description}`);
    await sendUnsaved();
    return entry.decision.place;
  });
}

/** Makes the last undone decision again. Returns the place where it was made, or null if there is none. */
export function redo() {
  return inTurn(() => reverseStep(steps.redo, steps.undo, "Done again"));
}

/** Returns whether there is a decision to take back. */
export function canUndo() {
  return steps.undo.length > 0 || unsaved.length > 0;
}

/** Returns whether there is an undone decision to make again. */
export function canRedo() {
  return steps.redo.length > 0;
}

async function followTable() {
  const state = await get("state");
  if (state.epoch !== set.epoch) {
    // The set itself has changed, and a removed signer must not stay on the screen or in its memory.
    sessionStorage.removeItem(storageKey("steps"));
    location.reload();
    return;
  }
  setProblem("server", state.problem ? asSentence(state.problem) : "");
  if (state.revision !== polledRevision) {
    const { clips } = await post("rows", { ids: cursor.listing.heldIds() });
    polledRevision = state.revision;
    takeAnswer({ ...state, clips });
    announce("table");
    announce("rows");
  }
}

/** Sends what waits to be saved, and takes in what another tab or a spreadsheet has changed. */
export function synchronise() {
  return inTurn(async () => {
    if (unsaved.length > 0) {
      await sendUnsaved();
    }
    try {
      await followTable();
    } catch (error) {
      setProblem("server", error.message);
      // Once the server answers again, this makes the page fetch whatever it has missed.
      polledRevision = null;
    }
  });
}

async function poll() {
  if (!document.hidden || unsaved.length > 0) {
    await synchronise();
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

/** Takes up what an earlier page left unsaved, and keeps this page in step with the table from now on. */
export function startSaving() {
  polledRevision = set.revision;
  Object.assign(steps, recall(sessionStorage, storageKey("steps"), {}));
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(storageKey("unsaved")));
  for (const key of keys.sort()) {
    unsaved.push({ decision: recall(localStorage, key), key, isStored: true, undos: [] });
  }
  if (keys.length > 0) {
    notify(`Took up ${counted(keys.length, "decision")} that had not been saved`);
  }
  addEventListener("focus", synchronise);
  addEventListener("beforeunload", (event) => {
    if (unsaved.some((entry) => hasFailed || !entry.isStored)) {
      event.preventDefault();
    }
  });
  poll();
}
