/** @file Shows one clip in the grid. */

import { badge, element, fill, userText } from "./dom.js";
import { Loop } from "./loops.js";
import { changeBadges, formerText, statusBadge, warningBadges } from "./marks.js";
import { fetchPreview } from "./previews.js";

// A tile that is only scrolled past is gone again before it asks the server for anything.
const SETTLING_MILLISECONDS = 60;
const RETRY_MILLISECONDS = 5000;

/** Returns an element with a clip's signer or split, which is marked if the table has changed it. */
function nameOf(row, column) {
  const name = userText(row[column] ?? `no ${column}`, `one-line ${column}`);
  if (column in row.was) {
    name.classList.add("is-new");
    name.title += `, ${formerText(row, column)}`;
  }
  return name;
}

/** A looping preview with a caption. It is blank until it is given a row. */
export class Tile {
  #canvas = element("canvas", { width: 0, height: 0 });
  #marks = element("div", { className: "marks" });
  #status = element("div", { className: "status" });
  #failure = element("p", { className: "failure", hidden: true });
  #caption = element("div", { className: "caption" });
  #requests = new AbortController();
  #side;
  #loop = null;
  #timer = null;
  #state = { isOnScreen: false, trimStart: null, trimEnd: null };
  #shownRow = "";
  #lengthBadge = null;

  /** `side` is how many pixels the preview should have on its long side. */
  constructor(index, side) {
    this.#side = side;
    const tick = element("span", { className: "tick", title: "Select" }, "✓");
    tick.setAttribute("aria-hidden", true);
    const parts = [this.#canvas, this.#failure, this.#marks, this.#status, tick, this.#caption];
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
    this.#state.isOnScreen = isOnScreen;
    if (row) {
      this.#state.trimStart = row.trim_start;
      this.#state.trimEnd = row.trim_end;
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
    const names = element("p", { className: "quiet" }, nameOf(row, "signer"), nameOf(row, "split"));
    fill(this.#caption, element("p", {}, label), names);
    fill(this.#status, statusBadge(row));
  }

  async #play(id) {
    const { signal } = this.#requests;
    try {
      const preview = await fetchPreview(id, this.#side, signal);
      signal.throwIfAborted();
      this.#failure.hidden = true;
      this.#loop = new Loop(this.#canvas, preview, this.#side, this.#state);
      if (preview.is_partial) {
        this.#lengthBadge = badge(`start of ${Math.round(preview.seconds)} s`, "", "Open the clip to see all of it");
        this.#marks.append(this.#lengthBadge);
      }
    } catch (error) {
      if (!signal.aborted) {
        this.#failure.textContent = error.status === 0 ? "Waiting for the server" : error.message;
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
