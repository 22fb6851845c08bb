/** @file Says what a command is, runs one, and shows commands as buttons and as a list of keys. */

import { byId, element, fill, setText } from "./dom.js";
import { notifyOfError } from "./notices.js";

/**
 * @typedef {object} Command
 * @property {string[]} keys The names of the key presses that run it.
 * @property {string[]} [shownKeys] What the list of keys shows, if that is shorter.
 * @property {string} does What it does, for the list of keys.
 * @property {(key: string) => unknown} run It is given the key that was pressed.
 * @property {() => boolean} [when] Whether it can be run now.
 * @property {boolean} [repeats] Whether it runs again while its key is held, which no decision should.
 * @property {string} [bar] The id of the element that holds its button.
 * @property {string | (() => string)} [text] The text on its button.
 * @property {() => boolean} [isOn] Whether the thing that it switches is on.
 */

const KEY_SIGNS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

const buttons = new Map();

/** Returns whether a command can be run now. */
export function isAvailable(command) {
  return command.when?.() ?? true;
}

/** Runs a command, and tells the user if it fails. */
export async function runCommand(command, key) {
  try {
    await command.run(key);
  } catch (error) {
    notifyOfError(error);
  }
  updateButtons();
}

function keyCap(name) {
  return element("kbd", {}, KEY_SIGNS[name] ?? name);
}

/** Gives a button to each command that names a bar. */
export function addButtons(commands) {
  for (const command of commands.filter((each) => each.bar)) {
    const [key] = command.keys;
    const button = element("button", { type: "button", title: command.does }, element("span"), keyCap(key));
    if (!command.text) {
      button.setAttribute("aria-label", command.does);
    }
    button.addEventListener("click", () => runCommand(command, key));
    // If a click took the focus, the next Enter or Space would press the button again.
    button.addEventListener("mousedown", (event) => event.preventDefault());
    byId(command.bar).append(button);
    buttons.set(command, button);
  }
  updateButtons();
}

/** Brings each button's text and state up to date. */
export function updateButtons() {
  for (const [command, button] of buttons) {
    const text = typeof command.text === "function" ? command.text() : command.text;
    setText(button.firstChild, text ?? "");
    button.firstChild.hidden = !text;
    button.disabled = !isAvailable(command);
    if (command.isOn) {
      button.setAttribute("aria-pressed", command.isOn());
    }
  }
}

/** Fills the list of keys from an object that has a list of commands for each heading. */
export function listKeys(commandsByHeading) {
  const sections = Object.entries(commandsByHeading).map(([heading, commands]) => {
    const lines = commands.map((command) => {
      const caps = (command.shownKeys ?? command.keys).map(keyCap);
      return element("p", {}, element("span", {}, command.does), ...caps);
    });
    return element("section", {}, element("h3", {}, heading), ...lines);
  });
  fill(byId("key-list"), ...sections);
}
