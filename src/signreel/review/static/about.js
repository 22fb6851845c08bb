/** @file Shows in words, beside the large clip, what is known of it. */

import { badge, byId, element, fill, userText } from "./dom.js";
import { answerText, changeBadges, doubtName, formerText, statusBadge } from "./marks.js";
import { set } from "./set.js";

/** Returns the terms and texts of a list. Each line has a name, a text and perhaps the words for a change. */
function definitions(lines) {
  const filled = lines.filter(([, text]) => text);
  return filled.flatMap(([name, text, change]) => [
    element("dt", {}, userText(name)),
    element("dd", {}, userText(text), " ", change && badge(change, "changed")),
  ]);
}

/** Shows a clip's label, its names, and all that people and machines have said of it. */
export function showAbout(row) {
  const doubts = row.doubts.map((doubt) => [doubtName(doubt), set.doubts[doubt]?.meaning ?? doubt]);
  const lines = [
    ["signer", row.signer ?? "none", formerText(row, "signer")],
    ["split", row.split, formerText(row, "split")],
    ["id", row.id],
    ["finding", row.finding],
    ["suggested", row.suggested],
    ["model", row.answer && answerText(row.answer)],
    ["note", row.note],
    ...doubts,
  ];
  const badges = [statusBadge(row), ...changeBadges(row)].filter(Boolean);
  fill(
    byId("about"),
    element("h2", { dir: "auto" }, row.label || "No label"),
    badges.length > 0 && element("div", { className: "marks" }, ...badges),
    element("dl", {}, ...definitions(lines)),
  );
}

/** Shows the server's list of a clip's other facts, each a name and a text. */
export function showFacts(facts) {
  fill(byId("facts"), ...definitions(facts));
}
