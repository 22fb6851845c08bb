/** @file Asks the user for a line of text, with completion. */

import { get } from "./api.js";
import { byId, element, fill, userText } from "./dom.js";
import { isComposing } from "./keys.js";
import { clamp, formatCount } from "./numbers.js";

const dialog = byId("prompt");
const input = byId("prompt-input");
const list = byId("completions");

let question = null;
let names = [];
/** Enter takes the name at this index. At -1 it takes what was typed, so that a new name is never swapped for another. */
let chosen = -1;
let latestCompletion = Promise.resolve();

/**
 * Returns the text that the user enters, or null if they cancel.
 *
 * @param {{title: string, text?: string, hint?: string, column?: string}} asked With a column, its names complete the
 *   text.
 */
export function ask(asked) {
  byId("prompt-title").textContent = asked.title;
  byId("prompt-hint").textContent = asked.hint ?? "";
  input.value = asked.text ?? "";
  showNames([]);
  const tile = document.querySelector("body:not(.is-viewing) .has-cursor");
  dialog.classList.toggle("is-on-left", tile?.getBoundingClientRect().left > innerWidth / 2);
  dialog.showModal();
  input.select();
  return new Promise((resolve) => {
    question = { ...asked, resolve };
    latestCompletion = complete("");
  });
}

function answer(text) {
  dialog.close();
  question?.resolve(text);
  question = null;
}

function accept() {
  answer(names[chosen] ?? input.value.trim());
}

async function complete(text) {
  const asked = question;
  if (!asked?.column) {
    return;
  }
  const typed = input.value;
  // Without completions a name can still be typed in full.
  const found = await get("names", { column: asked.column, text }).catch(() => null);
  if (!found || asked !== question || typed !== input.value) {
    return;
  }
  showNames(found.names);
  const isNew = text !== "" && !names.includes(text);
  const newness = isNew ? `No clip has this ${asked.column} yet. ` : "";
  const help = names.length > 0 ? "Tab completes, and ↓ chooses." : "";
  byId("prompt-hint").textContent = newness + help;
}

function showNames(namesWithCounts) {
  names = namesWithCounts.map(([name]) => name);
  const options = namesWithCounts.map(([name, count], index) => {
    const properties = { className: "choice", id: `completion-${index}`, onclick: () => answer(name) };
    const total = element("span", { className: "quiet" }, formatCount(count));
    const option = element("div", properties, userText(name, "one-line"), total);
    option.setAttribute("role", "option");
    return option;
  });
  fill(list, ...options);
  input.setAttribute("aria-expanded", names.length > 0);
  choose(-1);
}

function choose(index) {
  chosen = clamp(index, -1, names.length - 1);
  for (const [number, option] of [...list.children].entries()) {
    option.setAttribute("aria-selected", number === chosen);
  }
  list.children[chosen]?.scrollIntoView({ block: "nearest" });
  input.setAttribute("aria-activedescendant", list.children[chosen]?.id ?? "");
}

/** Puts the chosen name in the box, or else the best one. */
async function fillIn() {
  await latestCompletion;
  const name = names[Math.max(chosen, 0)];
  if (name !== undefined) {
    input.value = name;
    latestCompletion = complete(name);
  }
}

// Keys act in turn, since a quick typist's Enter must wait for the completion that their Tab asked for.
let lastKeyAction = Promise.resolve();

const KEY_ACTIONS = {
  ArrowDown: () => latestCompletion.then(() => choose(chosen + 1)),
  ArrowUp: () => choose(chosen - 1),
  Tab: fillIn,
  Enter: accept,
};

input.addEventListener("keydown", (event) => {
  const action = KEY_ACTIONS[event.key];
  const leavesBox = event.key === "Tab" && (event.shiftKey || !question?.column);
  if (action && !leavesBox && !isComposing(event)) {
    event.preventDefault();
    lastKeyAction = lastKeyAction.then(action);
  }
});
input.addEventListener("input", () => {
  choose(-1);
  latestCompletion = complete(input.value.trim());
});
byId("prompt-accept").addEventListener("click", accept);
dialog.addEventListener("close", () => {
  // This event comes late, and by then the next question may be open.
  if (!dialog.open) {
    answer(null);
  }
});
