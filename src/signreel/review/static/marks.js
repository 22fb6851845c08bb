/** @file Words what is known of a clip as badges, for its tile and for the viewer. */

import { badge, quoted } from "./dom.js";
import { set } from "./set.js";

const STATUS_BADGES = {
  kept: ["✓ kept", "good"],
  dropped: ["✕ dropped", "bad"],
  proposed: ["drop?", "warn", "audit proposes to drop this clip"],
};

/** Returns the badge that says whether a clip is kept or dropped, or null if nobody has said. */
export function statusBadge(row) {
  const words = STATUS_BADGES[row.status];
  return words ? badge(...words) : null;
}

/** Returns whether the table cuts something off a clip. */
function isTrimmed(row) {
  return row.trim_start !== null || row.trim_end !== null;
}

/** Returns the label that `audit` suggests for a clip, unless the clip has it already or a person has decided. */
export function openSuggestion(row) {
  const isOpen = row.status === "unseen" && row.suggested !== row.label;
  return isOpen ? row.suggested : "";
}

/** Returns a model's answer for a clip in words, such as “RAIN” 93%. */
export function answerText({ prediction, confidence }) {
  const text = prediction ? quoted(prediction) : "nothing";
  return `${text} ${Math.round(100 * confidence)}%`;
}

/** Returns what the set itself has in a column that the table changes, such as was “RAIN”, or else "". */
export function formerText(row, column) {
  if (!(column in row.was)) {
    return "";
  }
  return row.was[column] ? `was ${quoted(row.was[column])}` : `had no ${column}`;
}

/** Returns the badges for a new label, a trim, and a decision that could not be saved. */
export function changeBadges(row) {
  const badges = [];
  if ("label" in row.was) {
    badges.push(badge(formerText(row, "label"), "changed"));
  }
  if (isTrimmed(row)) {
    badges.push(badge("trimmed", "changed"));
  }
  if (row.isUnsaved) {
    badges.push(badge("not saved", "bad"));
  }
  return badges;
}

/** Returns the badges for what may be wrong with a clip, and for its note. */
export function warningBadges(row) {
  const badges = row.doubts.map((doubt) => badge(doubtName(doubt), "warn", set.doubts[doubt]?.meaning));
  if (openSuggestion(row)) {
    badges.push(badge(`looks like ${quoted(row.suggested)}`, "warn", row.finding));
  }
  if (row.answer?.errors) {
    badges.push(badge(`read as ${answerText(row.answer)}`, "bad"));
  }
  if (row.note) {
    badges.push(badge(`note: ${quoted(row.note)}`));
  }
  return badges;
}

/** Returns the few words for a doubt. */
export function doubtName(doubt) {
  return set.doubts[doubt]?.badge ?? doubt;
}
