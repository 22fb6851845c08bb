/** @file Starts the page. */

import { addButtons, listKeys, updateButtons } from "./commands.js";
import { saveTrim, showTarget } from "./decisions.js";
import { byId } from "./dom.js";
import { on } from "./events.js";
import { startFilters } from "./filters.js";
import { startFindings } from "./findings.js";
import { startGrid } from "./grid.js";
import { startHeader } from "./header.js";
import { COMMANDS_BY_HEADING } from "./keymap.js";
import { listenForKeys } from "./keys.js";
import { setProblem } from "./notices.js";
import { startSaving, synchronise } from "./saving.js";
import { openClip, startScreens } from "./screens.js";
import { loadSet } from "./set.js";
import { startViewer } from "./viewer.js";

function start() {
  startHeader();
  startFilters();
  startFindings();
  startGrid(openClip);
  startViewer(saveTrim);
  startSaving();
  startScreens();

  const commands = Object.values(COMMANDS_BY_HEADING).flat();
  listenForKeys(commands);
  addButtons(commands);
  listKeys(COMMANDS_BY_HEADING);
  on(["cursor", "rows", "saving"], () => {
    showTarget();
    updateButtons();
  });
  byId("try-again").addEventListener("click", () => {
    setProblem("refusal", "");
    synchronise();
  });
}

try {
  await loadSet();
  start();
} catch (error) {
  setProblem("server", error.message);
  byId("try-again").addEventListener("click", () => location.reload());
}
