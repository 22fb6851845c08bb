/** @file Plays the tiles' previews in loops, all from one clock. */

import { lastAtMost } from "./numbers.js";
import { decode, paintPicture, paintSkeleton, shapeCanvas } from "./painting.js";

// Each loop rests on its last frame, so that the eye can tell where the sign ends and begins again.
const REST_SECONDS = 0.3;

const loops = new Set();
let clockSeconds = 0;
let lastTick = 0;

/** With `areInStep` all loops start together, for comparing copies. `areHidden` means that something covers them. */
export const looping = { isPaused: false, areHidden: false, areInStep: false };

/** A preview that plays on a canvas until it is stopped. */
export class Loop {
  /** A tile just off the screen shows one frame and waits. */
  isOnScreen = true;
  #canvas;
  #preview;
  #startSeconds = clockSeconds;
  #shownFrame = null;
  #isDecoding = false;

  constructor(canvas, preview, side) {
    this.#canvas = canvas;
    this.#preview = preview;
    shapeCanvas(canvas, preview.size, side);
    loops.add(this);
  }

  get seconds() {
    const { times } = this.#preview;
    return times.at(-1) - times[0] + REST_SECONDS;
  }

  get hasStarted() {
    return this.#shownFrame !== null;
  }

  /** Shows the frame that is due. `sharedSeconds` is the length of every loop while they are in step. */
  async advance(sharedSeconds) {
    const { times, pictures, skeleton } = this.#preview;
    const elapsed = sharedSeconds ? clockSeconds % sharedSeconds : (clockSeconds - this.#startSeconds) % this.seconds;
    const frame = lastAtMost(times, times[0] + elapsed);
    const isResting = this.hasStarted && !this.isOnScreen;
    if (frame === this.#shownFrame || this.#isDecoding || isResting) {
      return;
    }
    this.#isDecoding = true;
    // A damaged picture is shown as a blank one.
    const bitmap = await decode(pictures[frame]).catch(() => null);
    this.#isDecoding = false;
    paintPicture(this.#canvas, bitmap);
    if (skeleton) {
      paintSkeleton(this.#canvas, skeleton, frame);
    }
    if (!this.hasStarted) {
      this.#canvas.classList.add("is-playing");
    }
    this.#shownFrame = frame;
  }

  stop() {
    loops.delete(this);
    // A canvas otherwise holds its pixels until the garbage collector next runs.
    this.#canvas.width = 0;
  }
}

function tick(milliseconds) {
  requestAnimationFrame(tick);
  const passedSeconds = (milliseconds - lastTick) / 1000;
  lastTick = milliseconds;
  if (looping.areHidden) {
    return;
  }
  if (!looping.isPaused) {
    clockSeconds += passedSeconds;
  }
  const sharedSeconds = looping.areInStep ? Math.max(...[...loops].map((loop) => loop.seconds)) : null;
  for (const loop of loops) {
    loop.advance(sharedSeconds);
  }
}

requestAnimationFrame(tick);
