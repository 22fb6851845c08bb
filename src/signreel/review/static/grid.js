/** @file Shows the listed clips as a grid. Only the tiles on and near the screen exist. */

import { cursor } from "./cursor.js";
import { byId, element, place, userText } from "./dom.js";
import { on } from "./events.js";
import { GAP, Layout } from "./layout.js";
import { notifyOfError } from "./notices.js";
import { clamp, formatCount, range } from "./numbers.js";
import { withUnsaved } from "./saving.js";
import { Scroller } from "./scroller.js";
import { set } from "./set.js";
import { recall, remember } from "./stored.js";
import { Tile } from "./tile.js";

const TILE_WIDTHS = [110, 135, 160, 190, 240, 320, 480];
const USUAL_TILE_WIDTH = 160;
const PREVIEW_SIDES = [256, 384, 512];
const PIXELS_AHEAD = 250;
// A finding of a few clips gets the largest tiles that show them all, but none smaller than this.
const LEAST_FITTED_WIDTH = 135;

const viewport = byId("grid");
const content = byId("tiles");
const scroller = new Scroller(viewport, content);
const tiles = new Map();
const headings = new Map();
let chosenWidth = recall(localStorage, "tile width", USUAL_TILE_WIDTH);
let layout = null;
let previewSide = 0;

function layoutFor(tileWidth) {
  const { sections, hasHeadings } = cursor.listing;
  const [width, height] = set.size ?? [1, 1];
  const aspect = clamp(width / height, 0.6, 1.8);
  // A picture of any shape gets about the area of a square one.
  const leastTileWidth = tileWidth * Math.sqrt(aspect);
  return new Layout(sections, { width: viewport.clientWidth, leastTileWidth, aspect, hasHeadings });
}

function fittedLayout() {
  const widths = TILE_WIDTHS.filter((width) => width >= LEAST_FITTED_WIDTH);
  const layouts = widths.map(layoutFor);
  return layouts.findLast((each) => each.height <= scroller.visibleHeight) ?? layouts[0];
}

function removeAll(parts) {
  for (const part of parts.values()) {
    part.remove();
  }
  parts.clear();
}

function layOut() {
  layout = cursor.listing.isFinding ? fittedLayout() : layoutFor(chosenWidth);
  scroller.height = layout.height;
  const side = PREVIEW_SIDES.find((each) => each >= layout.tileWidth * devicePixelRatio) ?? PREVIEW_SIDES.at(-1);
  if (side !== previewSide) {
    previewSide = side;
    removeAll(tiles);
  }
}

function newTile(index) {
  const tile = new Tile(index, previewSide);
  content.append(tile.element);
  return tile;
}

function newHeading(number) {
  const { title, count, link, linkText } = cursor.listing.sections[number];
  let total = count > 1 && element("span", { className: "quiet" }, formatCount(count));
  if (link) {
    total = element("a", { href: link }, linkText);
  }
  const heading = element("div", { className: "heading" }, userText(title, "one-line"), total);
  content.append(heading);
  return heading;
}

/** Makes the map `parts` hold a part for each of `numbers` and no others. */
function keepOnly(parts, numbers, makePart) {
  for (const [number, part] of parts) {
    if (!numbers.includes(number)) {
      part.remove();
      parts.delete(number);
    }
  }
  for (const number of numbers.filter((each) => !parts.has(each))) {
    parts.set(number, makePart(number));
  }
}

function draw() {
  const { listing } = cursor;
  const top = scroller.top;
  const bottom = top + scroller.visibleHeight;
  const onScreen = layout.tilesBetween(top, bottom);
  const { start, end } = layout.tilesBetween(top, bottom + PIXELS_AHEAD);
  listing.need(start, end);

  keepOnly(tiles, range(start, end), newTile);
  for (const [index, tile] of tiles) {
    const row = listing.rowAt(index);
    place(tile.element, scroller.placed(layout.tileBox(index)));
    tile.show(row && withUnsaved(row), {
      hasCursor: index === cursor.index,
      isSelected: cursor.selectedIds.has(row?.id),
      isOnScreen: index < onScreen.end,
    });
  }

  const hasHeadings = listing.hasHeadings && end > start;
  keepOnly(headings, hasHeadings ? range(layout.sectionOf(start), layout.sectionOf(end - 1) + 1) : [], newHeading);
  for (const [number, heading] of headings) {
    place(heading, scroller.placed(layout.headingBox(number)));
  }
  viewport.setAttribute("aria-activedescendant", `tile-${cursor.index}`);
}

function spaceOf(index) {
  const { top, height } = layout.tileBox(index);
  return { top: top - Math.max(layout.headingHeight, GAP), bottom: top + height + GAP };
}

function revealCursor() {
  if (layout.count > 0) {
    const { top, bottom } = spaceOf(cursor.index);
    scroller.reveal(top, bottom);
  }
  draw();
}

/** Returns the index of the tile that lies so many rows below the cursor, or above it. */
export function indexBelowCursor(rows) {
  return layout.tileBelow(cursor.index, rows);
}

/** Returns how many rows of tiles fit on the screen. */
export function rowsOnScreen() {
  return Math.max(Math.floor(scroller.visibleHeight / (layout.tileHeight + GAP)), 1);
}

/** Returns the indexes, in order, of the tiles that are wholly on the screen, or nearly so. */
export function indexesInSight() {
  const top = scroller.top;
  const bottom = top + scroller.visibleHeight;
  const { start, end } = layout.tilesBetween(top, bottom);
  return range(start, end).filter((index) => {
    const box = layout.tileBox(index);
    return box.top >= top - GAP && box.top + box.height <= bottom + 2 * GAP;
  });
}

/** Returns whether the tile at an index has begun to play. */
export function isPlaying(index) {
  return tiles.get(index)?.isPlaying ?? false;
}

/** Draws the grid where it has been scrolled to. The cursor comes along, so that no key decides on a hidden clip. */
function followScrolling() {
  const inSight = indexesInSight();
  if (inSight.length > 0 && !inSight.includes(cursor.index)) {
    cursor.carryTo(inSight[0]);
  } else {
    draw();
  }
}

/** Scrolls the cursor's row to the top of the screen. */
export function scrollCursorToTop() {
  scroller.top = spaceOf(cursor.index).top;
  draw();
}

/** Makes the tiles larger by so many steps, or smaller. */
export function resizeTiles(steps) {
  const step = clamp(TILE_WIDTHS.indexOf(chosenWidth) + steps, 0, TILE_WIDTHS.length - 1);
  chosenWidth = TILE_WIDTHS[step];
  remember(localStorage, "tile width", chosenWidth);
  layOut();
  revealCursor();
}

function handleClick(event) {
  const tile = event.target.closest(".tile");
  if (!tile) {
    return;
  }
  const index = Number(tile.dataset.index);
  if (event.shiftKey) {
    cursor.selectUpTo(index).catch(notifyOfError);
    return;
  }
  cursor.moveTo(index);
  if (event.ctrlKey || event.metaKey || event.target.matches(".tick")) {
    cursor.toggle();
  }
}

/** Shows the grid, and keeps it up to date. `open` is called when the tile with the cursor is double-clicked. */
export function startGrid(open) {
  layOut();
  on(["listing"], () => {
    removeAll(tiles);
    removeAll(headings);
    layOut();
    scroller.top = 0;
  });
  on(["cursor"], revealCursor);
  on(["rows", "saving"], draw);
  viewport.addEventListener("scroll", followScrolling);
  viewport.addEventListener("click", handleClick);
  viewport.addEventListener("dblclick", (event) => {
    if (event.target.closest(".tile") && !event.target.matches(".tick")) {
      open();
    }
  });
  new ResizeObserver(() => {
    layOut();
    revealCursor();
  }).observe(viewport);
}
