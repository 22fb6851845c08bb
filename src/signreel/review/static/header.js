/** @file Shows the tabs, how much has been seen and saved, and the command that applies the table. */

import { address, go, linkToOnly, viewParameters } from "./address.js";
import { byId, element, fill, setText } from "./dom.js";
import { on } from "./events.js";
import { QUEUE_TITLES } from "./findings.js";
import { counted, formatCount } from "./numbers.js";
import { savingState } from "./saving.js";
import { set } from "./set.js";

function tab(title, link, total = 0) {
  const count = total > 0 && element("span", { className: "badge" }, formatCount(total));
  return element("a", { href: link }, title, count);
}

function showCurrentTab() {
  const queue = address().get("tab");
  const tabs = [...byId("tabs").children];
  const current = set.queues.findIndex((each) => each.name === queue) + 1;
  for (const [number, link] of tabs.entries()) {
    link.setAttribute("aria-current", number === current);
  }
  if (queue === null && !address().has("queue")) {
    // The first tab leads back to the filters that were last in use.
    tabs[0].href = `#${viewParameters()}`;
  }
}

/** Shows the tab with this number, counting from 1. */
export function showTab(number) {
  const link = byId("tabs").children[number - 1];
  if (link) {
    go(link.getAttribute("href"));
  }
}

function showProgress() {
  const seen = set.statuses.kept + set.statuses.dropped;
  byId("progress").max = set.total;
  byId("progress").value = seen;
  setText(byId("progress-text"), `${formatCount(seen)} of ${formatCount(set.total)} seen`);
}

function showSaving() {
  const { count, hasFailed } = savingState();
  const waiting = hasFailed ? "Not saved" : "Saving…";
  setText(byId("save-state"), count > 0 ? waiting : "✓ Saved");
}

/** Opens the dialog with the `curate` command. */
export function showCurateCommand() {
  const { kept, dropped, proposed } = set.statuses;
  const decisions = `${counted(kept, "clip")} kept, ${formatCount(dropped)} dropped and ${formatCount(set.changed)} changed`;
  byId("apply-summary").textContent = `${set.table} has ${decisions}. A clip stays unless it is dropped.`;

  const warnings = [];
  if (kept + dropped + proposed + set.changed === 0) {
    warnings.push("There is nothing to apply yet.");
  }
  if (proposed > 0) {
    warnings.push(`The command also drops ${counted(proposed, "clip")} that audit proposed and you have not seen.`);
  }
  if (savingState().count > 0) {
    warnings.push(`The table still lacks ${counted(savingState().count, "decision")}.`);
  }
  byId("apply-warning").textContent = warnings.join(" ");
  byId("apply-warning").hidden = warnings.length === 0;
  const words = set.command.split(/(?<= )/).map((word) => element("span", {}, word));
  fill(byId("curate-command"), ...words);
  byId("copy-command").textContent = "Copy the command";
  byId("apply").showModal();
}

async function copyCommand() {
  try {
    await navigator.clipboard.writeText(set.command);
    byId("copy-command").textContent = "✓ Copied";
  } catch {
    getSelection().selectAllChildren(byId("curate-command"));
    byId("copy-command").textContent = "Press Ctrl+C to copy";
  }
}

/** Fills in the header, and keeps it up to date. */
export function startHeader() {
  document.title = `${set.name}: signreel review`;
  byId("set-name").textContent = set.name;
  byId("set-name").title = set.folder;
  byId("save-state").title = set.table;
  const queueTabs = set.queues.map(({ name, total }) => tab(QUEUE_TITLES[name], linkToOnly({ tab: name }), total));
  fill(byId("tabs"), tab("Clips", "#"), ...queueTabs);
  byId("copy-command").addEventListener("click", copyCommand);
  showProgress();
  showSaving();
  on(["address"], showCurrentTab);
  on(["table"], showProgress);
  on(["saving"], showSaving);
}
