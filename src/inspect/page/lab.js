// Pause, step and resume. They are ordinary fault rules, so `klamm fault list` shows them.

import { call } from "./api.js";
import { byId, html, onKey, redraw, setAvailable, visible } from "./dom.js";
import { choose, chosenId } from "./view.js";

/** @import { Detail, Fault } from "./api.js" */

const POINTS = ["before-prepare", "after-prepare", "after-marker", "before-complete"];

/**
 * The rules that stop `id` at every turn: its own, and those for any transaction.
 * @param {Fault[]} faults
 * @param {string} id
 */
const stops = (faults, id) =>
  faults.filter(
    ({ rule, point, cleared_for: cleared }) =>
      POINTS.includes(point) &&
      [`${point} pause take=all`, `${point} pause transactional-id=${id} take=all`].includes(rule) &&
      !cleared.includes(id),
  );

/** @type {(fault: Fault, id: string) => boolean} */
const holds = (fault, id) => fault.holds.some((it) => it.transactional_id === id);

/** @type {(faults: Fault[], id: string) => boolean} */
const holdOthers = (faults, id) => faults.some((fault) => fault.holds.some((it) => it.transactional_id !== id));

/**
 * @param {Fault[]} faults
 * @param {string} id Empty for any transaction.
 */
async function stopAtEachPoint(faults, id) {
  for (const point of POINTS.filter((point) => !stops(faults, id).some((fault) => fault.point === point))) {
    await call("POST", "faults", {}, { point, action: "pause", take: "all", transactional_id: id || null });
  }
}

/** @type {Record<string, (faults: Fault[], id: string) => Promise<void>>} */
const CONTROLS = {
  pause: (faults) => stopAtEachPoint(faults, chosenId()),

  async step(faults, id) {
    const holding = faults.find((fault) => holds(fault, id));
    if (!holding) return;
    // Or the page would turn to another paused transaction as soon as this one moves.
    if (holdOthers(faults, id)) choose(id);
    await stopAtEachPoint(faults, id);
    await call("POST", "faults/release", { rule: holding.id, transactional_id: id });
  },

  async resume(faults, id) {
    const holding = faults.find((fault) => holds(fault, id));
    const shared = faults.filter((fault) => stops([fault], "").length > 0);
    const isShared = holdOthers(shared, id);
    if (isShared && id) choose(id);
    // The rule that holds goes last, or the next one would catch what it lets go.
    const rules = [...new Set([...stops(faults, id), ...shared])];
    for (const rule of rules.sort((a, b) => Number(a === holding) - Number(b === holding))) {
      const only = isShared && shared.includes(rule) && { transactional_id: id };
      await call("DELETE", "faults", { rule: rule.id, ...only });
    }
    if (holding && !rules.includes(holding))
      await call("POST", "faults/release", { rule: holding.id, transactional_id: id });
  },
};

/**
 * @param {Fault[] | undefined} faults Without any, faults are off.
 * @param {Detail | undefined} detail
 * @param {number | undefined} coordinator Its node, if that has other rules than this one.
 */
export function drawLab(faults, detail, coordinator) {
  const [id, isPaused] = [chosenId() || (detail?.transactional_id ?? ""), Boolean(detail?.paused)];
  const isArmed = stops(faults ?? [], id).length > 0;
  byId("lab", HTMLElement).hidden = false;
  const isHere = coordinator === undefined;
  setAvailable("pause", isHere && Boolean(faults) && !isArmed && !isPaused);
  setAvailable("step", isHere && isPaused);
  setAvailable("resume", isArmed || (isHere && isPaused));
  const hint = !faults
    ? ["To pause, start the broker with ", html("code", {}, "klamm.faults.enable=true")]
    : isHere
      ? [isArmed && !isPaused && "Waiting for a commit or an abort…"]
      : [`To pause or step, open the page of node ${coordinator}`];
  redraw(byId("lab-hint", HTMLElement), ...hint);
}

/**
 * @param {() => string} shownId
 * @param {() => void} onChange
 */
export function watchLab(shownId, onChange) {
  const problem = byId("problem", HTMLElement);
  /** Presses take turns, and each acts on the rules as the one before has left them. */
  let turn = Promise.resolve();
  for (const [name, act] of Object.entries(CONTROLS)) {
    const press = () => {
      const id = chosenId() || shownId();
      turn = turn.then(async () => {
        try {
          await act(await call("GET", "faults"), id);
          redraw(problem);
        } catch (error) {
          redraw(problem, `Could not ${name}: ${error instanceof Error ? visible(error.message) : error}`);
        }
        onChange();
      });
    };
    byId(name, HTMLButtonElement).addEventListener("click", press);
    onKey(name[0], press);
  }
}
