/** @file Works out where each tile and heading of the grid lies, without touching the page. */

import { clamp, lastAtMost } from "./numbers.js";

// These are in CSS pixels.
const MARGIN = 14;
export const GAP = 10;
const CAPTION_HEIGHT = 44;
const HEADING_HEIGHT = 34;

/**
 * The places of the tiles, which are numbered through all the sections in turn.
 *
 * A section starts a new row, unless all of it fits into what is left of the last one. So a set with two clips of each
 * label still fills the screen.
 */
export class Layout {
  /**
   * @param {{count: number}[]} sections The groups of tiles, in order.
   * @param {{width: number, leastTileWidth: number, aspect: number, hasHeadings: boolean}} options The aspect is a
   *   picture's width over its height.
   */
  constructor(sections, { width, leastTileWidth, aspect, hasHeadings }) {
    const room = width - 2 * MARGIN + GAP;
    this.columns = Math.max(Math.floor(room / (leastTileWidth + GAP)), 1);
    this.tileWidth = Math.floor(room / this.columns) - GAP;
    this.tileHeight = Math.round(this.tileWidth / aspect) + CAPTION_HEIGHT;
    this.headingHeight = hasHeadings ? HEADING_HEIGHT : 0;

    /** Each row has its `top`, and the tiles from `start` up to `end`. */
    this.rows = [];
    /** Each section has the tiles from `start` up to `end`. */
    this.sections = [];
    this.height = hasHeadings ? 0 : GAP;
    this.count = 0;
    for (const section of sections) {
      this.#addSection(section.count);
    }
  }

  #addSection(count) {
    const start = this.count;
    const end = start + count;
    const lastRow = this.rows.at(-1);
    this.count = end;
    this.sections.push({ start, end });
    if (lastRow?.hasHeading && end - lastRow.start <= this.columns) {
      lastRow.end = end;
      return;
    }
    this.height += this.headingHeight;
    for (let first = start; first < end; first += this.columns) {
      const rowEnd = Math.min(first + this.columns, end);
      this.rows.push({ top: this.height, start: first, end: rowEnd, hasHeading: first === start });
      this.height += this.tileHeight + GAP;
    }
  }

  #rowNumberOf(index) {
    return lastAtMost(this.rows, index, (row) => row.start);
  }

  /** Returns the number of the section that holds a tile. */
  sectionOf(index) {
    return lastAtMost(this.sections, index, (section) => section.start);
  }

  /** Returns the box of a tile. */
  tileBox(index) {
    const row = this.rows[this.#rowNumberOf(index)];
    const left = MARGIN + (index - row.start) * (this.tileWidth + GAP);
    return { left, top: row.top, width: this.tileWidth, height: this.tileHeight };
  }

  /** Returns the box of a section's heading, which is as wide as the section's first row. */
  headingBox(sectionNumber) {
    const { start, end } = this.sections[sectionNumber];
    const first = this.tileBox(start);
    const width = Math.min(end - start, this.columns) * (this.tileWidth + GAP) - GAP;
    return { left: first.left, top: first.top - this.headingHeight, width, height: this.headingHeight };
  }

  /** Returns the tiles, from `start` up to `end`, of the rows that lie between two heights. */
  tilesBetween(top, bottom) {
    if (this.rows.length === 0) {
      return { start: 0, end: 0 };
    }
    const first = lastAtMost(this.rows, top, (row) => row.top - this.headingHeight);
    const last = lastAtMost(this.rows, bottom, (row) => row.top - this.headingHeight);
    return { start: this.rows[first].start, end: this.rows[last].end };
  }

  /** Returns the tile that lies so many rows below another, or above it if `rows` is negative. */
  tileBelow(index, rows) {
    const from = this.#rowNumberOf(index);
    const column = index - this.rows[from].start;
    const to = this.rows[clamp(from + rows, 0, this.rows.length - 1)];
    return Math.min(to.start + column, to.end - 1);
  }
}
