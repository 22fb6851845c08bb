/** @file Shows the controls that choose and order the clips. They only change the address, which the rest follows. */

import { address, FILTERS, go, linkTo, viewParameters } from "./address.js";
import { get } from "./api.js";
import { cursor } from "./cursor.js";
import { button, byId, element, fill, userText } from "./dom.js";
import { on } from "./events.js";
import { QUEUE_TITLES } from "./findings.js";
import { isComposing } from "./keys.js";
import { doubtName } from "./marks.js";
import { counted, formatCount } from "./numbers.js";
import { ask } from "./prompt.js";
import { set } from "./set.js";

const FACET_TITLES = { status: "Status", split: "Split", doubt: "Doubts", signer: "Signer", label: "Label" };
const STATUS_NAMES = { unseen: "not seen", proposed: "drop proposed" };
const DOUBT_NAMES = { any: "any doubt", none: "no doubt" };
const TYPING_MILLISECONDS = 200;
const RECOUNT_MILLISECONDS = 400;

const search = byId("search");
const condition = byId("condition");
const facets = new Map();
let counting = new AbortController();
let searchTimer = null;
let recountTimer = null;

function nameOfChoice(facet, value) {
  if (facet === "status") {
    return STATUS_NAMES[value] ?? value;
  }
  if (facet === "doubt") {
    return DOUBT_NAMES[value] ?? doubtName(value);
  }
  return value || `no ${facet}`;
}

function setChoice(facet, value, isChosen) {
  const values = address().getAll(facet);
  const others = values.filter((each) => each !== value);
  go(linkTo({ [facet]: isChosen ? [...others, value] : others, clip: null }));
}

function choiceLine(facet, value, count) {
  const checked = address().getAll(facet).includes(value);
  const box = element("input", { type: "checkbox", name: facet, value, checked });
  box.addEventListener("change", () => setChoice(facet, value, box.checked));
  box.addEventListener("click", (event) => {
    // After a click with the mouse, Enter and Space should act on the clips again.
    if (event.detail > 0 || box.matches(":hover")) {
      byId("grid").focus();
    }
  });
  const name = userText(nameOfChoice(facet, value), "one-line");
  const total = element("span", { className: "quiet" }, formatCount(count));
  return element("label", { className: "choice" }, box, name, total);
}

async function askForChoice(facet) {
  const value = await ask({ title: `Show the clips of a ${facet}`, column: facet });
  if (value) {
    setChoice(facet, value, true);
  }
}

function showFacet(facet, { choices, more }) {
  const { list, findButton } = facets.get(facet);
  const focusedValue = list.contains(document.activeElement) ? document.activeElement.value : null;
  fill(list, ...choices.map(([value, count]) => choiceLine(facet, value, count)));
  [...list.querySelectorAll("input")].find((box) => box.value === focusedValue)?.focus();
  findButton.textContent = `Find among ${formatCount(more)} more…`;
  findButton.hidden = more === 0;
}

async function showCounts() {
  counting.abort();
  counting = new AbortController();
  if (address().has("tab")) {
    return;
  }
  // If this fails, so does the request for the clips or the table's state, and that one tells the user.
  const counts = await get("counts", viewParameters(), counting.signal).catch(() => null);
  for (const facet of counts ? facets.keys() : []) {
    showFacet(facet, counts[facet]);
  }
}

function recountSoon() {
  clearTimeout(recountTimer);
  recountTimer = setTimeout(showCounts, RECOUNT_MILLISECONDS);
}

function showControls() {
  const parameters = address();
  for (const [box, name] of [
    [search, "text"],
    [condition, "where"],
  ]) {
    const isBeingTyped = box === search && searchTimer !== null;
    if (!isBeingTyped && box.value.trim() !== (parameters.get(name) ?? "")) {
      box.value = parameters.get(name) ?? "";
    }
  }
  const sort = parameters.get("sort") ?? "";
  byId("sort").value = sort.replace(/^-/, "");
  byId("descending").checked = sort.startsWith("-");
  byId("descending").disabled = sort === "";
  byId("group").checked = parameters.has("group");

  const queueTitle = QUEUE_TITLES[parameters.get("queue")];
  const noFilters = Object.fromEntries(FILTERS.map((name) => [name, null]));
  const isFiltered = FILTERS.some((name) => parameters.has(name));
  fill(
    byId("chips"),
    queueTitle && element("span", { className: "quiet" }, `from ${queueTitle}`),
    isFiltered && element("a", { href: linkTo({ ...noFilters, clip: null }) }, "Clear the filters"),
  );
}

function applySearch() {
  clearTimeout(searchTimer);
  searchTimer = null;
  const text = search.value.trim() || null;
  // Back leaves a search in one step, and not letter by letter.
  const replaces = text !== null && address().has("text");
  go(linkTo({ text, clip: null }), { replaces });
}

function applyCondition() {
  go(linkTo({ where: condition.value.trim() || null, clip: null }));
}

function applySort() {
  const column = byId("sort").value;
  const sign = byId("descending").checked ? "-" : "";
  go(linkTo({ sort: column ? sign + column : null }));
  byId("grid").focus();
}

/** Groups the clips by label, or stops doing so. */
export function toggleGrouping() {
  go(linkTo({ group: address().has("group") ? null : "label" }));
  byId("grid").focus();
}

/** Makes Enter apply what is in a box, and both Enter and Escape hand the keys back to the grid. */
function leaveOnEnter(box, apply) {
  box.addEventListener("keydown", (event) => {
    if (isComposing(event) || !["Enter", "Escape"].includes(event.key)) {
      return;
    }
    event.preventDefault();
    if (event.key === "Enter") {
      apply();
    }
    byId("grid").focus();
  });
}

/** Builds the controls, and keeps them and their counts up to date. */
export function startFilters() {
  for (const [facet, title] of Object.entries(FACET_TITLES)) {
    const list = element("div", { className: "choices" });
    const findButton = button("", () => askForChoice(facet));
    findButton.hidden = true;
    byId("facets").append(element("details", { open: true }, element("summary", {}, title), findButton, list));
    facets.set(facet, { list, findButton });
  }
  const sorts = set.sorts.map((column) => new Option(column, column));
  fill(byId("sort"), new Option("set's order", ""), ...sorts);
  search.title = "Searches the ids, labels, signers and notes";
  condition.title = `A condition as for curate --where. It may use ${set.columns.join(", ")}.`;

  search.addEventListener("input", () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(applySearch, TYPING_MILLISECONDS);
  });
  condition.addEventListener("input", () => {
    if (condition.value === "") {
      applyCondition();
    }
  });
  leaveOnEnter(search, applySearch);
  leaveOnEnter(condition, applyCondition);
  byId("sort").addEventListener("change", applySort);
  byId("descending").addEventListener("change", applySort);
  byId("group").addEventListener("change", toggleGrouping);

  on(["address"], showControls);
  on(["listing"], () => {
    byId("clip-count").textContent = counted(cursor.listing.count, "clip");
    showCounts();
  });
  on(["table"], recountSoon);
}
