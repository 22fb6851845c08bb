/** @file Lists every command once. The keys, the buttons and the list of keys all follow from here. */

import { address } from "./address.js";
import { cursor } from "./cursor.js";
import * as decisions from "./decisions.js";
import { byId } from "./dom.js";
import { toggleGrouping } from "./filters.js";
import { hasFinding, moveToFinding } from "./findings.js";
import * as grid from "./grid.js";
import { showCurateCommand, showTab } from "./header.js";
import { looping } from "./loops.js";
import { notify } from "./notices.js";
import { canRedo, canUndo, redo, undo } from "./saving.js";
import { closeClip, openClip, returnTo } from "./screens.js";
import { set } from "./set.js";
import * as viewer from "./viewer.js";

const { isViewing, hasClip, viewing } = viewer;
const ARROWS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];
const JUMPS = ["PageUp", "PageDown", "Home", "End"];

function isInGrid() {
  return !isViewing() && cursor.listing.count > 0;
}

function hasFilters() {
  return !address().has("tab") && !isViewing();
}

/** Returns the index to which a key moves the cursor. */
function destinationOf(key) {
  const destinations = {
    ArrowLeft: () => cursor.index - 1,
    ArrowRight: () => cursor.index + 1,
    ArrowUp: () => grid.indexBelowCursor(-1),
    ArrowDown: () => grid.indexBelowCursor(1),
    PageUp: () => grid.indexBelowCursor(-grid.rowsOnScreen()),
    PageDown: () => grid.indexBelowCursor(grid.rowsOnScreen()),
    Home: () => 0,
    End: () => cursor.listing.count - 1,
  };
  return destinations[key.replace("Shift+", "")]();
}

function move(key) {
  byId("grid").focus();
  cursor.moveTo(destinationOf(key));
}

function togglePause() {
  looping.isPaused = !looping.isPaused;
  notify(looping.isPaused ? "Paused. Space plays again." : "");
}

async function goBackBy(reverse) {
  const place = await reverse();
  if (place) {
    await returnTo(place);
  }
}

function decision(key, text, does, run) {
  return { keys: [key], text, does, run, when: decisions.hasTarget, bar: "decision-actions" };
}

function layer(key, text, does, isPossible = () => true) {
  const name = text.toLowerCase();
  return {
    keys: [key],
    text,
    does,
    run: () => viewer.toggleLayer(name),
    when: () => isViewing() && isPossible(),
    isOn: () => viewing.layers[name],
    bar: "layer-actions",
  };
}

const DECIDING = [
  decision("K", "Keep", "Keep, and move on", decisions.keep),
  decision("D", "Drop", "Drop, and move on", decisions.drop),
  {
    ...decision("A", "Accept", "Accept the suggested label or drop", decisions.acceptSuggestion),
    when: () => decisions.suggestion() !== null,
  },
  decision("L", "Label", "Change the label", () => decisions.rename("label")),
  decision("S", "Signer", "Change the signer", () => decisions.rename("signer")),
  decision("P", "Split", "Change the split", () => decisions.rename("split")),
  decision("T", "Trim", "Trim seconds off the ends", decisions.trimBySeconds),
  decision("N", "Note", "Write a note", decisions.addNote),
  {
    keys: ["Shift+K"],
    does: "Keep the rest of this screen, and show the next",
    text: "Keep these",
    bar: "grid-actions",
    run: decisions.keepScreen,
    when: () => isInGrid() && decisions.hasTarget(),
  },
  { keys: ["Backspace"], does: "Clear the decisions", run: decisions.clearDecisions, when: decisions.hasTarget },
  { keys: ["U", "Ctrl+Z"], text: "Undo", does: "Undo", run: () => goBackBy(undo), when: canUndo, bar: "undo-actions" },
  { keys: ["Shift+U", "Ctrl+Shift+Z"], does: "Redo", run: () => goBackBy(redo), when: canRedo },
  { keys: ["C"], text: "Apply", does: "Show the curate command", run: showCurateCommand, bar: "header-actions" },
  { keys: ["?", "H"], text: "Keys", does: "List the keys", run: () => byId("keys").showModal(), bar: "header-actions" },
];

const LOOKING = [
  { keys: ARROWS, does: "Move", run: move, when: isInGrid, repeats: true },
  { keys: JUMPS, does: "Jump", run: move, when: isInGrid, repeats: true },
  { keys: ["Enter"], does: "Show the clip large", run: openClip, when: isInGrid },
  { keys: ["X"], does: "Select the clip, or unselect it", run: () => cursor.toggle(), when: isInGrid },
  {
    keys: [...ARROWS, ...JUMPS].map((key) => `Shift+${key}`),
    shownKeys: ["Shift+arrows"],
    does: "Select a range",
    run: (key) => cursor.selectUpTo(destinationOf(key)),
    when: isInGrid,
    repeats: true,
  },
  { keys: ["Ctrl+A"], does: "Select all", run: () => cursor.selectAll(), when: isInGrid },
  { keys: ["Escape"], does: "Select none", run: () => cursor.selectNone(), when: isInGrid },
  { keys: ["Space"], does: "Pause all, or play", run: togglePause, when: isInGrid },
  { keys: ["/", "F"], does: "Search", run: () => byId("search").select(), when: hasFilters },
  { keys: ["Shift+F"], does: "Write a condition", run: () => byId("condition").select(), when: hasFilters },
  { keys: ["G"], does: "Group by label", run: toggleGrouping, when: hasFilters },
  { keys: ["-"], does: "Smaller tiles", run: () => grid.resizeTiles(-1), when: hasFilters, bar: "grid-actions" },
  { keys: ["+", "="], does: "Larger tiles", run: () => grid.resizeTiles(1), when: hasFilters, bar: "grid-actions" },
  { keys: ["1", "2", "3", "4", "5"], does: "Show a tab", run: (key) => showTab(Number(key)) },
  {
    keys: ["Shift+J"],
    text: "Previous",
    does: "Show the previous finding",
    run: () => moveToFinding(-1),
    when: () => hasFinding(-1),
    bar: "finding-actions",
  },
  {
    keys: ["J"],
    text: "Next",
    does: "Show the next finding",
    run: () => moveToFinding(1),
    when: () => hasFinding(1),
    bar: "finding-actions",
  },
];

const WATCHING = [
  {
    keys: ["Space"],
    text: () => (viewing.isPlaying ? "Pause" : "Play"),
    does: "Pause, or play",
    run: viewer.togglePlaying,
    when: isViewing,
    bar: "play-actions",
  },
  ...[
    { keys: [","], text: "‹", does: "Step one frame back", run: () => viewer.step(-1), repeats: true },
    { keys: ["."], text: "›", does: "Step one frame on", run: () => viewer.step(1), repeats: true },
    { keys: ["V"], text: () => `${viewing.speed}×`, does: "Change the speed", run: viewer.changeSpeed },
    { keys: ["I"], text: "Start here", does: "Trim to start at this frame", run: viewer.trimStartHere },
    { keys: ["O"], text: "End here", does: "Trim to end at this frame", run: viewer.trimEndHere },
  ].map((command) => ({ ...command, when: hasClip, bar: "play-actions" })),
  layer("E", "Skeleton", "Show the skeleton", () => set.has.landmarks && set.has.frames),
  layer("B", "Boxes", "Show the boxes"),
  layer("M", "Motion", "Show the motion", () => set.has.motion),
  layer("R", "Original", "Show the original around the clip"),
  ...[
    { keys: ["ArrowLeft"], does: "Show the previous clip", run: () => cursor.moveTo(cursor.index - 1), repeats: true },
    { keys: ["ArrowRight"], does: "Show the next clip", run: () => cursor.moveTo(cursor.index + 1), repeats: true },
    { keys: ["Escape", "Enter"], text: "Close", does: "Go back to the grid", run: closeClip },
  ].map((command) => ({ ...command, when: isViewing, bar: "viewer-actions" })),
];

export const COMMANDS_BY_HEADING = {
  "Deciding on the clip or the selection": DECIDING,
  "In the grid": LOOKING,
  "With one clip large": WATCHING,
};
