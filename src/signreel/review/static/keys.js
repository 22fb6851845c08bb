/** @file Runs commands from the keyboard, whatever its layout. */

import { isAvailable, runCommand } from "./commands.js";

const PRINTABLE_ASCII = /^[ -~]$/;
const LETTER_OR_DIGIT_KEY = /^(?:Key|Digit)(.)$/;
// These are the keys of a US keyboard that commands use, besides its letters and digits.
const SIGN_KEYS = {
  Comma: ",",
  Period: ".",
  Slash: "/",
  Minus: "-",
  Equal: "=",
  Space: " ",
};

/** Returns whether a key press belongs to an input method, as when Enter confirms a Japanese word. */
export function isComposing(event) {
  // Safari ends the composition before it reports the key, and then only this code tells.
  const inputMethodCode = 229;
  return event.isComposing || event.keyCode === inputMethodCode;
}

/** Returns the character that a key has on a US keyboard, if a command could use it. */
function characterByPlace(event) {
  if (event.code === "Slash" && event.shiftKey) {
    return "?";
  }
  return LETTER_OR_DIGIT_KEY.exec(event.code)?.[1] ?? SIGN_KEYS[event.code];
}

/**
 * Returns the name of a key press, such as "K", "Shift+K", "Ctrl+Z" or "ArrowLeft".
 *
 * A Latin layout goes by what is printed on the key. Any other, and an input method, goes by the key's place.
 */
function nameOf(event) {
  let key = event.key ?? "";
  if (!PRINTABLE_ASCII.test(key)) {
    key = characterByPlace(event) ?? key;
  }
  if (key === " ") {
    key = "Space";
  }
  const isSign = key.length === 1 && !/[a-z]/i.test(key);
  const parts = [];
  if (event.ctrlKey || event.metaKey) {
    parts.push("Ctrl");
  }
  if (event.altKey) {
    parts.push("Alt");
  }
  // Some layouts need Shift for a sign that others have without it.
  if (event.shiftKey && !isSign) {
    parts.push("Shift");
  }
  parts.push(key.length === 1 ? key.toUpperCase() : key);
  return parts.join("+");
}

/** Returns whether the focused element has its own use for a key. */
function belongsToControl(event, name) {
  if (event.target.closest("dialog, select, textarea, input:not([type=checkbox])")) {
    return true;
  }
  const activates = name === "Enter" || name === "Space";
  return activates && event.target.closest("button, a, summary, input") !== null;
}

/** From now on, a key press runs the first available command that has its key. */
export function listenForKeys(commands) {
  document.addEventListener("keydown", (event) => {
    const name = nameOf(event);
    if (belongsToControl(event, name)) {
      return;
    }
    const command = commands.find((each) => each.keys.includes(name) && isAvailable(each));
    if (!command) {
      return;
    }
    event.preventDefault();
    if (command.repeats || !event.repeat) {
      runCommand(command, name);
    }
  });
}
