/** @file Keeps the viewer's place in a clip as time passes. */

import { clamp, lastAtMost } from "./numbers.js";
import { endTime } from "./trims.js";

// The longest step that the clock takes at once, so that waiting for pictures skips none of the sign.
const MOST_STEP_SECONDS = 0.1;
const REST_SECONDS = 0.3;

/** A place in a clip. The clip's frames count from 0, so those of the original before it have negative numbers. */
export class Playback {
  frame = 0;
  #clipTimes;
  #times;
  #framesBefore = 0;
  #clock;

  constructor(clipTimes) {
    this.#clipTimes = clipTimes;
    this.surroundWith([]);
  }

  /** Adds those of the original's times that lie before and after the clip, in place of any that were added before. */
  surroundWith(times) {
    const clipEnd = (this.#clipTimes.at(-1) + endTime(this.#clipTimes)) / 2;
    const before = times.filter((time) => time < this.#clipTimes[0] - 1e-4);
    const after = times.filter((time) => time > clipEnd);
    this.#times = [...before, ...this.#clipTimes, ...after];
    this.#framesBefore = before.length;
    this.seek(this.frame);
  }

  /** The frames that can be shown, from `start` up to `end`. */
  get extent() {
    return { start: -this.#framesBefore, end: this.#times.length - this.#framesBefore };
  }

  /** The time of the present frame. */
  get seconds() {
    return this.#timeOf(this.frame);
  }

  #timeOf(frame) {
    return this.#times[frame + this.#framesBefore];
  }

  seek(frame) {
    this.frame = clamp(frame, this.extent.start, this.extent.end - 1);
    this.#clock = this.seconds;
  }

  /** Lets some time pass, while looping over the frames from `start` up to `end`. */
  advance(seconds, speed, { start, end }) {
    this.#clock += Math.min(seconds, MOST_STEP_SECONDS) * speed;
    const hasRested = this.#clock > this.#timeOf(end - 1) + REST_SECONDS * speed;
    if (hasRested || this.frame < start) {
      this.seek(start);
    } else {
      this.frame = Math.min(lastAtMost(this.#times, this.#clock) - this.#framesBefore, end - 1);
    }
  }
}
