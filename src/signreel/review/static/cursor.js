/** @file Knows which clips are listed, which one has the cursor, and which are selected. */

import { announce } from "./events.js";
import { Listing } from "./listings.js";
import { clamp } from "./numbers.js";

class Cursor {
  listing = Listing.empty();
  index = 0;
  selectedIds = new Set();
  /** While the clips or the selection are on their way, a decision could reach the wrong ones. */
  #waits = 0;
  /** A range runs from this index to the cursor, and adds to the ids that were selected before it. */
  #anchor = null;

  /** The row that has the cursor, or undefined if there is none yet. */
  get row() {
    return this.listing.rowAt(this.index);
  }

  get isWaiting() {
    return this.#waits > 0;
  }

  /** Returns what a promise gives, and holds off decisions until then. */
  async waitFor(promise) {
    this.#waits += 1;
    try {
      return await promise;
    } finally {
      this.#waits -= 1;
    }
  }

  /** Shows other clips, with the cursor at an index. */
  show(listing, index) {
    this.listing = listing;
    this.selectedIds = new Set();
    this.index = clamp(index, 0, listing.count - 1);
    announce("listing");
    this.moveTo(index);
  }

  moveTo(index) {
    this.#anchor = null;
    this.#place(index);
  }

  /** Takes the cursor along as the grid is scrolled. A range still runs from where it stood before. */
  carryTo(index) {
    this.#startRange();
    this.index = index;
    announce("rows");
  }

  #startRange() {
    this.#anchor ??= { index: this.index, earlierIds: [...this.selectedIds] };
  }

  #place(index) {
    this.index = clamp(index, 0, this.listing.count - 1);
    this.listing.need(this.index, this.index + 1);
    announce("cursor");
  }

  /** Moves the cursor, and selects the clips from where it stood before the range began. */
  async selectUpTo(index) {
    this.#startRange();
    const anchor = this.#anchor;
    this.#place(index);
    const target = this.index;
    const start = Math.min(anchor.index, target);
    const end = Math.max(anchor.index, target) + 1;
    const ids = await this.waitFor(this.listing.ids(start, end));
    if (anchor === this.#anchor && target === this.index) {
      this.select([...anchor.earlierIds, ...ids]);
    }
  }

  /** Adds the clip under the cursor to the selection, or takes it out. */
  toggle() {
    this.#anchor = null;
    if (this.row && !this.selectedIds.delete(this.row.id)) {
      this.selectedIds.add(this.row.id);
    }
    announce("rows");
  }

  async selectAll() {
    const listing = this.listing;
    const ids = await this.waitFor(listing.allIds());
    if (listing === this.listing) {
      this.select(ids);
    }
  }

  selectNone() {
    this.#anchor = null;
    this.select([]);
  }

  select(ids) {
    this.selectedIds = new Set(ids);
    announce("rows");
  }
}

export const cursor = new Cursor();
