/** @file Scrolls through content of any height, although browsers limit the height of an element. */

import { clamp } from "./numbers.js";

// Firefox ignores a height above 17 million pixels, and positions lose whole pixels well before that.
const MOST_HEIGHT = 8_000_000;

/** A scrolling element. If its content is too tall, each pixel of scrolling moves the content by more than a pixel. */
export class Scroller {
  #viewport;
  #content;
  #height = 0;

  constructor(viewport, content) {
    this.#viewport = viewport;
    this.#content = content;
  }

  set height(height) {
    this.#height = height;
    this.#content.style.height = `${Math.min(height, MOST_HEIGHT)}px`;
  }

  get visibleHeight() {
    return this.#viewport.clientHeight;
  }

  get #stretch() {
    if (this.#height <= MOST_HEIGHT) {
      return 1;
    }
    return (this.#height - this.visibleHeight) / (MOST_HEIGHT - this.visibleHeight);
  }

  /** The height within the content that is at the top of the screen. */
  get top() {
    return this.#viewport.scrollTop * this.#stretch;
  }

  set top(top) {
    this.#viewport.scrollTop = top / this.#stretch;
  }

  /** Returns where a box of the content must now be placed within the element. */
  placed(box) {
    const shift = Math.round(this.top - this.#viewport.scrollTop);
    return { ...box, top: box.top - shift };
  }

  /** Scrolls as little as will show the content between two heights. */
  reveal(top, bottom) {
    this.top = clamp(this.top, bottom - this.visibleHeight, top);
  }
}
