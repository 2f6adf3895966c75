// Draws one moment, of a live broker or of a saved run alike, and knows what the user has chosen to see.

import { watchCursors } from "./cursor.js";
import { byId, html, inNaturalOrder, redraw, shortened } from "./dom.js";
import { drawFinder, watchFinder } from "./finder.js";
import { drawPartitions, statusIn, watchPartitions } from "./partitions.js";
import { replicaRows } from "./replicas.js";
import { drawSequence, watchSequence } from "./sequence.js";
import { drawStates } from "./states.js";
import { authors, drawStrips, stripRow } from "./strips.js";
import { portrait } from "./summary.js";
import { unknownId, watchWelcome, welcome } from "./welcome.js";

/** @import { Bootstrap, Detail, Machine, Messages, Topic, Transaction } from "./api.js" */
/** @import { Page } from "./partitions.js" */
/** @import { Loaded } from "./strips.js" */

/**
 * @typedef {object} Scene
 * @property {Machine} machine
 * @property {Topic[]} topics
 * @property {?Bootstrap} bootstrap A saved run has none.
 * @property {Transaction[]} all The newest first.
 * @property {Detail | undefined} detail
 * @property {Messages | undefined} messages In place of its timeline, as while the actors are shown.
 * @property {Page} page
 * @property {Loaded[]} strips
 */

/** The finder has the others. */
const MENU_MAX = 500;

const chooser = byId("chosen", HTMLSelectElement);
const actorsSwitch = byId("actors", HTMLInputElement);

/** Needs no news, so the diagram fits the window also while the broker is away. */
let fitStates = () => {};

/** Empty to follow the latest. */
export const chosenId = () => new URLSearchParams(location.hash.slice(1)).get("id") ?? "";

/** @param {string} id */
export function choose(id) {
  location.hash = id && String(new URLSearchParams({ id }));
}

export const showsActors = () => actorsSwitch.checked;

/** @param {Transaction[]} all */
function drawChooser(all) {
  const ids = new Set(["", chosenId(), ...all.slice(0, MENU_MAX).map((it) => it.transactional_id)]);
  /** @param {string} id */
  const option = (id) => html("option", { value: id, "data-key": id }, shortened(id, 60) || "the latest");
  redraw(chooser, ...[...ids].sort(inNaturalOrder).map(option));
  if (chooser.value !== chosenId()) chooser.value = chosenId();
}

/** @param {Scene} scene */
export function draw({ machine, topics, bootstrap, all, detail, messages, page, strips }) {
  const chosen = chosenId();
  document.title = `${detail ? `${shortened(detail.transactional_id, 40)}: ${detail.state}` : "Transactions"} · Klamm`;
  drawChooser(all);
  drawFinder(all);
  const summary = detail
    ? portrait(detail)
    : chosen
      ? unknownId(chosen, bootstrap !== null)
      : welcome(bootstrap, topics);
  redraw(byId("summary", HTMLElement), ...summary);
  fitStates = () => drawStates(machine, detail);
  fitStates();
  drawPartitions(topics, page, detail);
  const [statusOf, authorOf] = [statusIn(detail), authors(all, detail)];
  /** @param {Loaded} it */
  const row = (it) =>
    "replicas" in it
      ? replicaRows(it, statusOf(it.partition), authorOf)
      : stripRow(it, statusOf(it.partition), authorOf);
  drawStrips(strips.map(row));
  drawSequence(messages ?? { enabled: true, steps: detail?.timeline ?? [] }, page.shown);
}

/** @param {() => void} onChange Is called when the user wants to see something else. */
export function watchView(onChange) {
  chooser.addEventListener("change", () => choose(chooser.value));
  byId("views", HTMLElement).addEventListener("change", onChange);
  addEventListener("hashchange", onChange);
  addEventListener("resize", () => fitStates());
  addEventListener("resize", onChange);
  watchCursors();
  watchFinder(choose);
  watchPartitions(onChange);
  watchSequence(onChange);
  watchWelcome();
}
