/** @file Shows in words, beside the large clip, what is known of it. */

import { byId, element, fill, userText } from "./dom.js";
import { answerText, changeBadges, doubtName, statusBadge } from "./marks.js";
import { set } from "./set.js";

function definitions(pairs) {
  const filled = pairs.filter(([, text]) => text);
  return filled.flatMap(([name, text]) => [element("dt", {}, userText(name)), element("dd", {}, userText(text))]);
}

/** Shows a clip's label, its names, and all that people and machines have said of it. */
export function showAbout(row) {
  const doubts = row.doubts.map((doubt) => [doubtName(doubt), set.doubts[doubt]?.meaning ?? doubt]);
  const pairs = [
    ["Signer", row.signer ?? "none"],
    ["Split", row.split],
    ["Id", row.id],
    ["Finding", row.finding],
    ["Suggested", row.suggested],
    ["Model", row.answer && answerText(row.answer)],
    ["Note", row.note],
    ...doubts,
  ];
  const badges = [statusBadge(row), ...changeBadges(row)].filter(Boolean);
  fill(
    byId("about"),
    element("h2", { dir: "auto" }, row.label || "No label"),
    badges.length > 0 && element("div", { className: "marks" }, ...badges),
    element("dl", {}, ...definitions(pairs)),
  );
}

/** Shows the server's list of a clip's other facts, each a name and a text. */
export function showFacts(facts) {
  fill(byId("facts"), ...definitions(facts));
}
