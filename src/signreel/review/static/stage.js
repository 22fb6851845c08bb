/** @file Draws the viewer's pictures of one clip: the stored frames with their layers, the crops and the original. */

import { get, getBundle } from "./api.js";
import { Chunks } from "./chunks.js";
import { byId, element, fill } from "./dom.js";
import { lastAtMost } from "./numbers.js";
import {
  decode,
  dim,
  PART_NAMES,
  paintBox,
  paintMotion,
  paintPicture,
  paintSkeleton,
  shapeCanvas,
} from "./painting.js";

// These are in the canvases' own pixels, on the long side.
const PICTURE_SIDE = 1024;
const ORIGINAL_SIDE = 640;
const CROP_SIDE = 192;
// The signer's right hand is on the left of the picture.
const CROP_ORDER = ["right_hand", "face", "left_hand", "mask"];
const CUT_OFF_DIMMING = 0.6;
// The server sends at most 20 seconds of an original at once, so a longer one is fetched in parts that overlap.
const ORIGINAL_PART_SECONDS = 16;

const picture = byId("picture");
const originalPicture = byId("original");

/** The pictures of one clip. */
export class Stage {
  /** The times of the original's frames around both ends of the clip, once `fetchOriginal` has finished. */
  originalTimes = null;
  #firstPart = null;
  #laterPart = null;
  #details;
  #signal;
  #series = new Map();
  #overlay;
  #crops = new Map();

  /** `details` are the server's for the clip. Aborting `signal` ends all fetching and drawing. */
  constructor(details, signal) {
    this.#details = details;
    this.#signal = signal;
    const { id } = details.clip;
    const frameCount = details.times.length;
    for (const series of details.series) {
      const side = CROP_ORDER.includes(series) ? CROP_SIDE : PICTURE_SIDE;
      const fetchChunk = (frames) => getBundle("frames", { id, series, side, ...frames }, signal);
      this.#series.set(series, new Chunks(frameCount, fetchChunk));
    }
    this.#overlay = new Chunks(frameCount, (frames) => get("overlay", { id, ...frames }, signal));
    shapeCanvas(picture, details.size, PICTURE_SIDE);
    this.#addCrops();
  }

  #addCrops() {
    const figures = [];
    for (const series of CROP_ORDER.filter((each) => this.#series.has(each))) {
      const canvas = element("canvas");
      shapeCanvas(canvas, series === "mask" ? this.#details.size : [1, 1], CROP_SIDE);
      this.#crops.set(series, canvas);
      figures.push(element("figure", {}, canvas, element("figcaption", {}, PART_NAMES[series])));
    }
    fill(byId("crops"), ...figures);
  }

  async fetchOriginal() {
    if (this.originalTimes) {
      return;
    }
    this.#firstPart = await this.#fetchPart({});
    const lastPart = await this.#partAt(this.#details.times.at(-1));
    const earlierTimes = this.#firstPart.times.filter((time) => time < lastPart.times[0]);
    this.originalTimes = [...earlierTimes, ...lastPart.times];
    shapeCanvas(originalPicture, this.#firstPart.size, ORIGINAL_SIDE);
  }

  #fetchPart(parameters) {
    return getBundle("original", { id: this.#details.clip.id, side: ORIGINAL_SIDE, ...parameters }, this.#signal);
  }

  /** Returns the bundle of the original that has this time. Only the first and the latest are kept. */
  async #partAt(seconds) {
    const [earliest] = this.#firstPart.times;
    const number = Math.floor((seconds - earliest) / ORIGINAL_PART_SECONDS);
    if (number <= 0 || !this.#firstPart.is_partial) {
      return this.#firstPart;
    }
    if (this.#laterPart?.number !== number) {
      const bundle = await this.#fetchPart({ start: earliest + number * ORIGINAL_PART_SECONDS });
      this.#laterPart = { number, bundle };
    }
    return this.#laterPart.bundle;
  }

  async #decoded(series, frame) {
    if (!this.#series.has(series)) {
      return null;
    }
    const { chunk, index } = await this.#series.get(series).at(frame);
    return decode(chunk.pictures[index]);
  }

  async #decodedOriginal(seconds) {
    const { times, pictures } = await this.#partAt(seconds);
    return decode(pictures[lastAtMost(times, seconds + 1e-4)]);
  }

  /**
   * Draws one moment. All its pictures are fetched first, so that they change together.
   *
   * @param {{frame: number, seconds: number, isCutOff: boolean}} moment The original is shown at `seconds`, which may
   *   lie outside the clip.
   * @param {{skeleton: boolean, boxes: boolean, motion: boolean, original: boolean}} layers
   */
  async draw({ frame, seconds, isCutOff }, layers) {
    // A clip without stored frames shows the best that it has.
    const hasFrames = this.#series.has("frames");
    const showsSkeleton = layers.skeleton || !hasFrames;
    const showsMotion = layers.motion || !(hasFrames || this.#details.has_landmarks);
    const [stored, motion, overlay, original, ...crops] = await Promise.all([
      this.#decoded("frames", frame),
      showsMotion ? this.#decoded("motion", frame) : null,
      showsSkeleton || layers.boxes ? this.#overlay.at(frame) : null,
      layers.original && this.originalTimes ? this.#decodedOriginal(seconds) : null,
      ...[...this.#crops.keys()].map((series) => this.#decoded(series, frame)),
    ]);
    this.#signal.throwIfAborted();

    paintPicture(picture, stored);
    if (motion) {
      paintMotion(picture, motion);
    }
    if (showsSkeleton && overlay.chunk.skeleton) {
      paintSkeleton(picture, overlay.chunk.skeleton, overlay.index);
    }
    if (layers.boxes) {
      paintBoxes(overlay);
    }
    if (isCutOff) {
      dim(picture, CUT_OFF_DIMMING);
    }
    for (const [number, canvas] of [...this.#crops.values()].entries()) {
      paintPicture(canvas, crops[number]);
    }
    this.#paintOriginal(original);
  }

  #paintOriginal(bitmap) {
    originalPicture.hidden = !bitmap;
    if (!bitmap) {
      return;
    }
    paintPicture(originalPicture, bitmap);
    paintBox(originalPicture, "view", this.#details.original.view_box);
  }
}

function paintBoxes({ chunk, index }) {
  for (const { kind, frames } of chunk.boxes) {
    if (frames[index]) {
      paintBox(picture, kind, frames[index]);
    }
  }
}

/** Blanks the pictures, so that one clip is never seen under another's label. */
export function clearStage() {
  picture.width = 0;
  originalPicture.hidden = true;
  for (const canvas of byId("crops").querySelectorAll("canvas")) {
    paintPicture(canvas, null);
  }
}
