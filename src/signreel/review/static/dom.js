/** @file Builds the page's elements. Text always goes in as text, so nothing that a user wrote can become markup. */

/** Returns the element of index.html that has this id. */
export function byId(id) {
  return document.getElementById(id);
}

/** Returns a new element with the given properties. A child may be a node or a string, and others are left out. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  fill(made, ...children);
  return made;
}

/** Replaces the children of `parent`, leaving out those that are false, null or empty. */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter(Boolean));
}

/** Returns an element for a user's text, which runs in its own direction and does not reorder what is around it. */
export function userText(text, className = "") {
  return element("bdi", { className, title: text }, text);
}

/** Returns a small tag. Its `tone` adds a colour, and its text must say as much as the colour does. */
export function badge(text, tone = "", title = text) {
  return element("bdi", { className: `badge ${tone}`, title }, text);
}

/** Puts an absolutely positioned element at a box, which is in CSS pixels. */
export function place(target, { left, top, width, height }) {
  target.style.translate = `${left}px ${top}px`;
  target.style.width = `${width}px`;
  target.style.height = `${height}px`;
}

/** Returns a button that calls `onclick`. */
export function button(text, onclick) {
  return element("button", { type: "button", onclick }, text);
}

/** Sets an element's text, unless it has that text already, which a screen reader would then read out again. */
export function setText(target, text) {
  if (target.textContent !== text) {
    target.textContent = text;
  }
}

/** Returns a user's text for use within a sentence, in quotes and with marks that keep its direction to itself. */
export function quoted(text) {
  return `“\u2068${text}\u2069”`;
}
