/** @file Shows one clip in the grid. */

import { badge, element, fill, userText } from "./dom.js";
import { Loop } from "./loops.js";
import { changeBadges, statusBadge, warningBadges } from "./marks.js";
import { fetchPreview } from "./previews.js";

// A tile that is only scrolled past is gone again before it asks the server for anything.
const SETTLING_MILLISECONDS = 60;
const RETRY_MILLISECONDS = 5000;

/** A looping preview with a caption. It is blank until it is given a row. */
export class Tile {
  #canvas = element("canvas", { width: 0, height: 0 });
  #marks = element("div", { className: "marks" });
  #failure = element("p", { className: "failure", hidden: true });
  #caption = element("div", { className: "caption" });
  #requests = new AbortController();
  #side;
  #loop = null;
  #timer = null;
  #isOnScreen = false;
  #shownRow = "";
  #lengthBadge = null;

  /** `side` is how many pixels the preview should have on its long side. */
  constructor(index, side) {
    this.#side = side;
    const tick = element("span", { className: "tick", title: "Select" }, "✓");
    tick.setAttribute("aria-hidden", true);
    const parts = [this.#canvas, this.#failure, this.#marks, tick, this.#caption];
    this.element = element("div", { className: "tile", id: `tile-${index}` }, ...parts);
    this.element.setAttribute("role", "option");
    this.element.dataset.index = index;
  }

  /** Whether the user can have seen the clip. */
  get isPlaying() {
    return this.#loop?.hasStarted ?? false;
  }

  /** Brings the tile up to date. `row` is undefined until it has arrived. */
  show(row, { hasCursor, isSelected, isOnScreen }) {
    this.element.classList.toggle("has-cursor", hasCursor);
    this.element.setAttribute("aria-selected", isSelected);
    this.#isOnScreen = isOnScreen;
    if (this.#loop) {
      this.#loop.isOnScreen = isOnScreen;
    }
    if (row) {
      this.#timer ??= setTimeout(() => this.#play(row.id), SETTLING_MILLISECONDS);
      this.#describe(row);
    }
  }

  #describe(row) {
    const rowText = JSON.stringify(row);
    if (rowText === this.#shownRow) {
      return;
    }
    this.#shownRow = rowText;
    this.element.dataset.id = row.id;
    this.element.dataset.status = row.status;
    this.element.title = row.id;

    const sortValue = row.value ? badge(row.value) : null;
    fill(this.#marks, ...changeBadges(row), ...warningBadges(row), sortValue, this.#lengthBadge);
    const label = row.label ? userText(row.label, "label one-line") : element("i", { className: "quiet" }, "no label");
    const signer = userText(row.signer ?? "no signer", "one-line");
    fill(
      this.#caption,
      element("p", {}, label, statusBadge(row)),
      element("p", { className: "quiet" }, signer, userText(row.split)),
    );
  }

  async #play(id) {
    const { signal } = this.#requests;
    try {
      const preview = await fetchPreview(id, this.#side, signal);
      signal.throwIfAborted();
      this.#failure.hidden = true;
      this.#loop = new Loop(this.#canvas, preview, this.#side);
      this.#loop.isOnScreen = this.#isOnScreen;
      if (preview.is_partial) {
        this.#lengthBadge = badge(`start of ${Math.round(preview.seconds)} s`, "", "Open the clip to see all of it");
        this.#marks.append(this.#lengthBadge);
      }
    } catch (error) {
      if (!signal.aborted) {
        this.#failure.textContent = error.message;
        this.#failure.hidden = false;
        this.#timer = setTimeout(() => this.#play(id), RETRY_MILLISECONDS);
      }
    }
  }

  /** Takes the tile off the page, and frees all that it holds. */
  remove() {
    clearTimeout(this.#timer);
    this.#requests.abort();
    this.#loop?.stop();
    this.element.remove();
  }
}
