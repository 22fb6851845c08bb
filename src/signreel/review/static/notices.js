/** @file Tells the user what has just happened, and what is wrong. */

import { byId, setText } from "./dom.js";

// A problem stays until its cause is gone. Only the first of these that exists is shown.
const problems = { saving: "", server: "", refusal: "" };

/** Says what has just happened, at the foot of the page. */
export function notify(text) {
  byId("notice").textContent = text;
  byId("notice").title = text;
  setProblem("refusal", "");
}

/** Says why something that the user asked for was not done. A request that the page itself gave up is no fault. */
export function notifyOfError(error) {
  if (error.name !== "AbortError") {
    notify("");
    setProblem("refusal", error.message);
  }
}

/** Shows a problem of one kind across the top of the page, or takes it away if the text is empty. */
export function setProblem(kind, text) {
  problems[kind] = text;
  const shown = Object.values(problems).find(Boolean) ?? "";
  setText(byId("problem-text"), shown);
  setText(byId("try-again"), problems.saving || problems.server ? "Try again" : "Close");
  byId("problem").hidden = !shown;
}
