/** @file Shows the clip that has the cursor large, to be played, stepped through and trimmed. */

import { showAbout, showFacts } from "./about.js";
import { asSentence, get } from "./api.js";
import { updateButtons } from "./commands.js";
import { cursor } from "./cursor.js";
import { byId, setText } from "./dom.js";
import { on } from "./events.js";
import { looping } from "./loops.js";
import { clamp, formatSeconds } from "./numbers.js";
import { Playback } from "./playback.js";
import { withUnsaved } from "./saving.js";
import { clearStage, Stage } from "./stage.js";
import { drawTiers, showTiers } from "./tiers.js";
import { drawTimeline, listenToTimeline } from "./timeline.js";
import { endTime, keptFrames, trimCells } from "./trims.js";

const SPEEDS = [1, 0.5, 0.25];

/** These stay as they are from one clip to the next. */
export const viewing = {
  isPlaying: true,
  speed: 1,
  layers: { skeleton: false, boxes: false, motion: false, original: false },
};

let shownId = null;
let requests = new AbortController();
/** Once the clip has arrived, this has its `details`, `stage` and `playback`, and the frames that are `kept`. */
let clip = null;
let needsDrawing = false;
let isDraggingTrim = false;
let saveTrim = null;

/** Returns whether a clip is shown large. */
export function isViewing() {
  return shownId !== null;
}

/** Returns whether the large clip has arrived. */
export function hasClip() {
  return clip !== null;
}

function say(text) {
  setText(byId("stage-message"), text);
}

function setShownId(id) {
  shownId = id;
  clip = null;
  requests.abort();
  requests = new AbortController();
  looping.areHidden = isViewing();
  byId("viewer").hidden = !isViewing();
  document.body.classList.toggle("is-viewing", isViewing());
  clearStage();
  showFacts([]);
  showTiers([]);
  say("");
}

/** Shows a clip large, unless it is shown already. It must be the one that has the cursor. */
export async function showInViewer(id) {
  if (id === shownId) {
    return;
  }
  setShownId(id);
  byId("viewer").focus();
  showRow();
  const { signal } = requests;
  try {
    const details = await get("clip", { id }, signal);
    signal.throwIfAborted();
    const kept = keptFrames(details.times, details.clip);
    clip = { details, kept, stage: new Stage(details, signal), playback: new Playback(details.times) };
    viewing.isPlaying = true;
    showFacts(details.facts);
    showTiers(details.annotations, details.times, pauseAt);
    showRow();
    followOriginalLayer();
    updateButtons();
    await play(signal);
  } catch (error) {
    if (!signal.aborted) {
      say(error.message);
    }
  }
}

/** Puts the large clip away. */
export function closeViewer() {
  if (isViewing()) {
    setShownId(null);
    byId("grid").focus();
  }
}

function showRow() {
  if (!isViewing() || cursor.row?.id !== shownId) {
    return;
  }
  const row = withUnsaved(cursor.row);
  showAbout(row);
  if (clip && !isDraggingTrim) {
    clip.kept = keptFrames(clip.details.times, row);
    needsDrawing = true;
  }
}

/** Draws the clip whenever its frame changes, until `signal` is aborted. */
async function play(signal) {
  let lastTick = await new Promise(requestAnimationFrame);
  let drawnFrame = null;
  while (!signal.aborted) {
    const { playback, kept } = clip;
    if (needsDrawing || playback.frame !== drawnFrame) {
      needsDrawing = false;
      drawnFrame = playback.frame;
      await draw();
    }
    const tick = await new Promise(requestAnimationFrame);
    if (viewing.isPlaying) {
      const looped = viewing.layers.original || kept.end <= kept.start ? playback.extent : kept;
      playback.advance((tick - lastTick) / 1000, viewing.speed, looped);
    }
    lastTick = tick;
  }
}

async function draw() {
  const { details, stage, playback, kept } = clip;
  const { frame, seconds } = playback;
  const frameCount = details.times.length;
  const nearestFrame = clamp(frame, 0, frameCount - 1);
  const isCutOff = frame < kept.start || frame >= kept.end;
  await stage.draw({ frame: nearestFrame, seconds, isCutOff }, { ...viewing.layers });

  drawTimeline(playback.extent, { frame, frameCount, kept });
  drawTiers(playback.extent, seconds);
  const outside = frame < 0 ? "Before the clip" : "After the clip";
  const inside = `Frame ${frame + 1} of ${frameCount}${isCutOff ? ", cut off" : ""}`;
  setText(byId("position"), `${frame === nearestFrame ? inside : outside} · ${formatSeconds(seconds)}`);
  setText(byId("trim-text"), trimText(details.times, kept));
}

function trimText(times, { start, end }) {
  const length = formatSeconds((times[end] ?? endTime(times)) - (times[start] ?? endTime(times)));
  return end - start === times.length ? `Whole clip · ${length}` : `Keeps frames ${start + 1} to ${end} · ${length}`;
}

/** Plays the clip, or pauses it. */
export function togglePlaying() {
  viewing.isPlaying = !viewing.isPlaying;
}

/** Plays more slowly, or after the slowest speed at full speed again. */
export function changeSpeed() {
  viewing.speed = SPEEDS[(SPEEDS.indexOf(viewing.speed) + 1) % SPEEDS.length];
}

function pauseAt(frame) {
  viewing.isPlaying = false;
  clip.playback.seek(frame);
}

/** Pauses, and moves on by so many frames, or back. */
export function step(frames) {
  pauseAt(clip.playback.frame + frames);
}

/** Turns the skeleton, the boxes, the motion or the original on or off. */
export function toggleLayer(layer) {
  viewing.layers[layer] = !viewing.layers[layer];
  needsDrawing = true;
  if (layer === "original" && clip) {
    followOriginalLayer();
  }
}

async function followOriginalLayer() {
  const { details, stage, playback } = clip;
  const { signal } = requests;
  let message = "";
  if (viewing.layers.original && !details.original) {
    message = asSentence(details.no_original);
  } else if (viewing.layers.original) {
    say("Reading the original…");
    await stage.fetchOriginal().catch((error) => {
      message = error.message;
    });
  }
  if (!signal.aborted) {
    say(message);
    playback.surroundWith(viewing.layers.original && stage.originalTimes ? stage.originalTimes : []);
    needsDrawing = true;
  }
}

/** Makes the present frame the first that is kept. If that is past the end of the trim, the end is no longer cut. */
export function trimStartHere() {
  const frameCount = clip.details.times.length;
  const start = clamp(clip.playback.frame, 0, frameCount - 1);
  trimTo({ start, end: clip.kept.end > start ? clip.kept.end : frameCount });
}

/** Makes the present frame the last that is kept. If that is before the start of the trim, the start is no longer cut. */
export function trimEndHere() {
  const end = clamp(clip.playback.frame + 1, 1, clip.details.times.length);
  trimTo({ start: clip.kept.start < end ? clip.kept.start : 0, end });
}

function trimTo(kept) {
  saveTrim(shownId, trimCells(clip.details.times, kept), kept);
}

function dragOnTimeline(partId, share) {
  if (!clip) {
    return;
  }
  const { start, end } = clip.playback.extent;
  const place = start + share * (end - start);
  if (partId === "trim-start") {
    clip.kept.start = clamp(Math.round(place), 0, clip.kept.end - 1);
    pauseAt(clip.kept.start);
  } else if (partId === "trim-end") {
    clip.kept.end = clamp(Math.round(place), clip.kept.start + 1, clip.details.times.length);
    pauseAt(clip.kept.end - 1);
  } else {
    pauseAt(Math.floor(place));
  }
  isDraggingTrim = partId.startsWith("trim");
  needsDrawing = true;
  updateButtons();
}

function releaseTimeline() {
  const hasTrimmed = isDraggingTrim && clip !== null;
  isDraggingTrim = false;
  if (hasTrimmed) {
    trimTo(clip.kept);
  }
}

/** Keeps the viewer up to date. `onTrim` is given a clip's id, the cells of its new trim, and the frames it keeps. */
export function startViewer(onTrim) {
  saveTrim = onTrim;
  on(["rows", "saving"], showRow);
  listenToTimeline(dragOnTimeline, releaseTimeline);
}
