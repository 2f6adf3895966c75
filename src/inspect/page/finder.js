// Every transactional id, with a search and a count for each state.

import { byId, counted, html, inNaturalOrder, onKey, redraw, visible } from "./dom.js";

/** @import { Transaction } from "./api.js" */

const ROWS_AT_ONCE = 100;

const dialog = byId("finder", HTMLDialogElement);
const search = byId("id-search", HTMLInputElement);
const list = byId("found", HTMLElement);

/** @type {Transaction[]} */
let known = [];
/** Empty for any. */
let wantedState = "";
let rowsMax = ROWS_AT_ONCE;

/** @param {Transaction} it */
const statesOf = (it) => (it.paused ? [it.state, "paused"] : [it.state]);

/** An exact match comes first. */
function matches() {
  const text = search.value.trim().toLowerCase();
  /** @param {Transaction} it */
  const rank = (it) => Number(it.transactional_id.toLowerCase() !== text);
  return known
    .filter((it) => it.transactional_id.toLowerCase().includes(text))
    .filter((it) => !wantedState || statesOf(it).includes(wantedState))
    .sort((a, b) => rank(a) - rank(b) || inNaturalOrder(a.transactional_id, b.transactional_id));
}

/** @param {Transaction} it */
const row = (it) =>
  html(
    "button",
    { "data-key": it.transactional_id, "data-id": it.transactional_id, tabindex: -1 },
    html("b", {}, visible(it.transactional_id)),
    it.partitions.length > 0 && html("span", { class: "hint" }, counted(it.partitions.length, "partition")),
    ...statesOf(it).map((state) => html("span", { class: "tag", "data-state": state }, state)),
  );

function drawDialog() {
  const byState = [...Map.groupBy(known.flatMap(statesOf), (state) => state)].sort();
  redraw(
    byId("id-counts", HTMLElement),
    ...byState.map(([state, { length }]) => {
      const attributes = { class: "tag", "data-key": state, "data-state": state };
      return html("button", { ...attributes, "aria-pressed": String(state === wantedState) }, `${length} ${state}`);
    }),
  );
  if (!byState.some(([state]) => state === wantedState)) wantedState = "";
  const found = matches();
  redraw(list, ...found.slice(0, rowsMax).map(row));
  redraw(byId("found-count", HTMLElement), `${found.length} of ${counted(known.length, "id")}`);
  byId("more-ids", HTMLElement).hidden = found.length <= rowsMax;
}

/** @param {Transaction[]} all */
export function drawFinder(all) {
  known = all;
  const open = all.filter((it) => /^(Ongoing|Prepare)/.test(it.state)).length;
  redraw(byId("find", HTMLElement), `Search ${counted(all.length, "id")}`, open > 0 && `, ${open} open`);
  if (dialog.open) drawDialog();
}

/** @param {(id: string) => void} choose */
export function watchFinder(choose) {
  function open() {
    dialog.showModal();
    search.select();
    drawDialog();
  }
  /** @param {string} id */
  function pick(id) {
    choose(id);
    dialog.close();
  }
  byId("find", HTMLElement).addEventListener("click", open);
  onKey("/", open);
  search.addEventListener("input", drawDialog);
  search.addEventListener("keydown", (event) => {
    const first = list.querySelector("button");
    if (event.key === "Escape") dialog.close();
    else if (event.key === "ArrowDown") first?.focus();
    else if (event.key === "Enter") first?.click();
    else return;
    event.preventDefault();
  });
  dialog.addEventListener("click", ({ target }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    if (target === dialog || button?.id === "close-finder") return dialog.close();
    const { id, state } = button?.dataset ?? {};
    if (id) return pick(id);
    if (state) wantedState = state === wantedState ? "" : state;
    const firstNew = button?.id === "more-ids" ? rowsMax : undefined;
    if (firstNew) rowsMax += ROWS_AT_ONCE;
    drawDialog();
    if (firstNew) list.querySelectorAll("button")[firstNew]?.focus();
  });
}
