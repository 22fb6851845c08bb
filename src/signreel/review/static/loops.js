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
  #state;
  #canvas;
  #preview;
  #startSeconds = clockSeconds;
  #shownFrame = null;
  #isDecoding = false;

  /**
   * @param {{isOnScreen: boolean, trimStart: ?number, trimEnd: ?number}} state The tile keeps this up to date. A loop
   *   just off the screen shows one frame and waits.
   */
  constructor(canvas, preview, side, state) {
    this.#state = state;
    this.#canvas = canvas;
    this.#preview = preview;
    shapeCanvas(canvas, preview.size, side);
    loops.add(this);
  }

  /** The times of the first and last frames that play. A trim may begin after a long clip's preview has ended. */
  get #span() {
    const { times } = this.#preview;
    const first = Math.max(this.#state.trimStart ?? 0, times[0]);
    const last = Math.min(this.#state.trimEnd ?? Infinity, times.at(-1));
    return first < last ? { first, last } : { first: times[0], last: times.at(-1) };
  }

  get seconds() {
    const { first, last } = this.#span;
    return last - first + REST_SECONDS;
  }

  get hasStarted() {
    return this.#shownFrame !== null;
  }

  /** Shows the frame that is due. `sharedSeconds` is the length of every loop while they are in step. */
  async advance(sharedSeconds) {
    const { times, pictures, skeleton } = this.#preview;
    const elapsed = sharedSeconds ? clockSeconds % sharedSeconds : (clockSeconds - this.#startSeconds) % this.seconds;
    const { first, last } = this.#span;
    const frame = lastAtMost(times, Math.min(first + elapsed, last));
    const isResting = this.hasStarted && !this.#state.isOnScreen;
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
