/** @file Shows where the viewer is in a clip and what a trim keeps, and lets both be dragged. */

import { byId } from "./dom.js";
import { clamp } from "./numbers.js";

const track = byId("timeline");

function percent(share) {
  return `${100 * share}%`;
}

function stretch(part, { start, end }, frameCount) {
  part.style.left = percent(start / frameCount);
  part.style.width = percent((end - start) / frameCount);
}

/**
 * Draws the timeline. Its frames are the clip's, which count from 0, and any of the original before and after them.
 *
 * @param {{start: number, end: number}} shown The frames on the timeline.
 * @param {{frame: number, frameCount: number, kept: {start: number, end: number}}} clip
 */
export function drawTimeline(shown, { frame, frameCount, kept }) {
  const length = shown.end - shown.start;
  const keptPlaces = { start: kept.start - shown.start, end: kept.end - shown.start };
  stretch(byId("clip-span"), { start: -shown.start, end: frameCount - shown.start }, length);
  stretch(byId("kept-span"), keptPlaces, length);
  byId("trim-start").style.left = percent(keptPlaces.start / length);
  byId("trim-end").style.left = percent(keptPlaces.end / length);
  byId("playhead").style.left = percent((frame - shown.start + 0.5) / length);
}

/**
 * Follows the pointer on the timeline.
 *
 * @param {(part: string, share: number) => void} drag It is given the id of what is dragged, and how far along the
 *   timeline the pointer is, from 0 to 1.
 * @param {() => void} release
 */
export function listenToTimeline(drag, release) {
  let draggedId = null;
  const follow = (event) => {
    const { left, width } = track.getBoundingClientRect();
    if (draggedId !== null) {
      drag(draggedId, clamp((event.clientX - left) / width, 0, 1));
    }
  };
  track.addEventListener("pointerdown", (event) => {
    draggedId = event.target.id;
    track.setPointerCapture(event.pointerId);
    if (!event.target.matches(".handle")) {
      follow(event);
    }
  });
  track.addEventListener("pointermove", follow);
  track.addEventListener("lostpointercapture", () => {
    draggedId = null;
    release();
  });
}
