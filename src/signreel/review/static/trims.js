/** @file Converts between a trim's times in the table and the frames that it keeps, from `start` up to `end`. */

// Times that are closer than this are the same time, written with different rounding.
const TOLERANCE_SECONDS = 1e-4;

function framesBefore(times, seconds) {
  const index = times.findIndex((time) => time >= seconds - TOLERANCE_SECONDS);
  return index < 0 ? times.length : index;
}

/** Returns the frames that a row's trim keeps. */
export function keptFrames(times, row) {
  return {
    start: framesBefore(times, row.trim_start ?? -Infinity),
    end: framesBefore(times, row.trim_end ?? Infinity),
  };
}

/** Returns the time at which a clip's last frame ends. */
export function endTime(times) {
  const frameSeconds = times.length > 1 ? (times.at(-1) - times[0]) / (times.length - 1) : 0.04;
  return times.at(-1) + frameSeconds;
}

/** Returns the frames that are left once so many seconds are cut off each end. */
export function withoutSeconds(times, offStart, offEnd) {
  return { start: framesBefore(times, times[0] + offStart), end: framesBefore(times, endTime(times) - offEnd) };
}

/** Returns a time for the table that lies just at or before a frame, and is short enough to read. */
function cellFor(seconds) {
  return Math.floor(seconds * 1000 + 1e-6) / 1000;
}

/** Returns the table's cells that keep these frames. An end that is not cut has an empty cell. */
export function trimCells(times, { start, end }) {
  return {
    trim_start: start > 0 ? cellFor(times[start]) : null,
    trim_end: end < times.length ? cellFor(times[end]) : null,
  };
}
