/** @file Shows a clip's annotations under the timeline, with a row for each tier. */

import { byId, element, fill, userText } from "./dom.js";
import { clamp, formatSeconds, lastAtMost } from "./numbers.js";
import { endTime } from "./trims.js";

let blocks = [];

/** Returns where a time lies among a clip's frames, as a fraction of a frame's number that stays within the clip. */
function placeOf(times, seconds) {
  const frame = lastAtMost(times, seconds);
  const frameEnd = times[frame + 1] ?? endTime(times);
  return frame + clamp((seconds - times[frame]) / (frameEnd - times[frame]), 0, 1);
}

function blockOf(annotation, times, seek) {
  const start = placeOf(times, annotation.start);
  const span = `${formatSeconds(annotation.start)} to ${formatSeconds(annotation.end)}`;
  const properties = {
    className: "annotation",
    dir: "auto",
    title: `${annotation.text}\n${span}`,
    onclick: () => seek(Math.ceil(start - 1e-3)),
  };
  const node = element("span", properties, annotation.text);
  return { annotation, node, start, end: placeOf(times, annotation.end) };
}

/** Lays out a clip's annotations. `seek` is given the first frame of one that is clicked. */
export function showTiers(annotations, times, seek) {
  blocks = annotations.map((annotation) => blockOf(annotation, times, seek));
  const byTier = Map.groupBy(blocks, (block) => block.annotation.tier);
  const rows = [...byTier.keys()].sort().map((tier) => {
    const track = element("div", { className: "tier-track" }, ...byTier.get(tier).map((block) => block.node));
    return element("div", { className: "tier" }, userText(tier, "tier-name"), track);
  });
  fill(byId("tiers"), ...rows);
}

/** Lines the annotations up with the frames on the timeline, and marks those that are going on at this time. */
export function drawTiers(shown, seconds) {
  const length = shown.end - shown.start;
  for (const { annotation, node, start, end } of blocks) {
    node.style.left = `${(100 * (start - shown.start)) / length}%`;
    node.style.width = `${(100 * (end - start)) / length}%`;
    node.classList.toggle("is-current", annotation.start <= seconds && seconds < annotation.end);
  }
}
