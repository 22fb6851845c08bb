/**
 * @file Lists the clips that the grid shows: those of a view, or those of one finding.
 *
 * A row is what the server says of one clip, with the table's decisions applied.
 */

import { get } from "./api.js";
import { announce } from "./events.js";
import { notifyOfError } from "./notices.js";
import { range } from "./numbers.js";

const PAGE_ROWS = 100;
const MOST_PAGES = 8;
const ROWS_AHEAD = 30;

/** A list of clips whose rows are all at hand. */
export class Listing {
  /** Each has a `count`, and in a listing with headings also a `title` and perhaps a `link` with its `linkText`. */
  sections;
  hasHeadings;
  count;
  rows;

  constructor(sections, rows, { hasHeadings }) {
    this.sections = sections.filter((section) => section.count > 0);
    this.hasHeadings = hasHeadings;
    this.count = sections.reduce((sum, section) => sum + section.count, 0);
    this.rows = new Map(rows.entries());
  }

  /** Returns a listing of no clips. */
  static empty() {
    return new Listing([], [], { hasHeadings: false });
  }

  /** Returns the row at an index, or undefined if it has not arrived. */
  rowAt(index) {
    return this.rows.get(index);
  }

  /** Asks for the rows from `start` up to `end`, which are about to be shown. */
  need(_start, _end) {}

  /** Returns the ids of the clips from `start` up to `end`. */
  async ids(start, end) {
    return range(start, end).map((index) => this.rowAt(index).id);
  }

  /** Returns the ids that "select all" takes. */
  allIds() {
    return this.ids(0, this.count);
  }

  /** Returns the ids of the rows that are at hand. */
  heldIds() {
    return [...this.rows.values()].map((row) => row.id);
  }

  /** Takes in newer rows, in place of those that it holds of the same clips. */
  update(newRows) {
    const newById = new Map(newRows.map((row) => [row.id, row]));
    for (const [index, row] of this.rows) {
      this.rows.set(index, { ...row, ...newById.get(row.id) });
    }
  }
}

/** The clips of a view. It holds only the pages near those that were last needed, however many clips there are. */
export class ViewListing extends Listing {
  #view;
  #pages = new Set([0]);

  /** Fetches the start of the view that these parameters describe. */
  static async open(parameters, signal) {
    const view = new URLSearchParams(parameters);
    // The server keeps a snapshot's order, so a clip stays in its place when a decision takes it out of the filter.
    view.set("snapshot", Math.random().toString(36).slice(2));
    const first = await get("clips", [...view, ["limit", PAGE_ROWS]], signal);

    const hasHeadings = view.has("group");
    let sections = [{ count: first.total }];
    if (hasHeadings) {
      const { groups } = await get("groups", view, signal);
      sections = groups.map(([label, count]) => ({ title: label || "No label", count }));
    }
    const listing = new ViewListing(sections, first.clips, { hasHeadings });
    listing.#view = view;
    return listing;
  }

  need(start, end) {
    const firstPage = Math.floor(Math.max(start - ROWS_AHEAD, 0) / PAGE_ROWS);
    const endPage = Math.ceil(Math.min(end + ROWS_AHEAD, this.count) / PAGE_ROWS);
    for (const page of range(firstPage, endPage)) {
      // A set keeps the order of insertion, so this makes the page the last to be forgotten.
      const isKnown = this.#pages.delete(page);
      this.#pages.add(page);
      if (!isKnown) {
        this.#fetchPage(page);
      }
    }
    for (const page of [...this.#pages].slice(0, -MOST_PAGES)) {
      this.#forgetPage(page);
    }
  }

  async #fetchPage(page) {
    const offset = page * PAGE_ROWS;
    try {
      const { clips } = await get("clips", [...this.#view, ["offset", offset], ["limit", PAGE_ROWS]]);
      if (this.#pages.has(page)) {
        for (const [number, row] of clips.entries()) {
          this.rows.set(offset + number, row);
        }
        announce("rows");
      }
    } catch (error) {
      this.#forgetPage(page);
      notifyOfError(error);
    }
  }

  #forgetPage(page) {
    this.#pages.delete(page);
    for (const index of range(page * PAGE_ROWS, (page + 1) * PAGE_ROWS)) {
      this.rows.delete(index);
    }
  }

  async ids(start, end) {
    if (range(start, end).every((index) => this.rows.has(index))) {
      return super.ids(start, end);
    }
    const answer = await get("ids", [...this.#view, ["offset", start], ["limit", end - start]]);
    return answer.ids;
  }
}
