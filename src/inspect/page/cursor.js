// Records and messages without a mouse. A list with `data-cursor` is one stop for Tab, arrow keys move through its
// items, and the item in focus has its tooltip spelled out below the list.

import { redraw } from "./dom.js";

/** @type {Record<string, Record<string, number>>} */
const MOVES = {
  row: { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity },
  column: { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity },
};

/** @param {KeyboardEvent} event */
function move(event) {
  const list = event.target instanceof Element && event.target.closest("[data-cursor]");
  if (!(list instanceof HTMLElement) || event.ctrlKey || event.metaKey || event.altKey) return;
  const by = MOVES[list.dataset.cursor ?? ""][event.key];
  if (!by) return;
  event.preventDefault();
  const items = [...list.querySelectorAll("[tabindex='-1']")];
  const at = items.findIndex((item) => item === event.target);
  const item = items[Math.max(0, Math.min((at < 0 ? items.length : at) + by, items.length - 1))];
  if (item instanceof HTMLElement) item.focus();
}

/** @param {FocusEvent} event */
function spellOut({ target }) {
  if (!(target instanceof HTMLElement)) return;
  const details = target.closest("section")?.querySelector(".details");
  const hint = target.dataset.cursor && "The arrow keys go through these one by one.";
  if (details) redraw(details, hint || (target.closest("[data-cursor]") && target.title));
}

export function watchCursors() {
  document.addEventListener("keydown", move);
  document.addEventListener("focusin", spellOut);
}
