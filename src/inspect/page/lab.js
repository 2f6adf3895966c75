// Pause, step and resume. They are ordinary fault rules, so `klamm fault list` shows them.

import { call } from "./api.js";
import { byId } from "./dom.js";

/** @import { Detail, Fault } from "./api.js" */
/** @typedef {{faults: Fault[], chosen: string, detail: Detail | undefined}} Scene */

const POINTS = ["before-prepare", "after-prepare", "after-marker", "before-complete"];

/**
 * The rules that stop the shown transaction, or any, at every turn.
 * @param {Scene} scene
 */
const stops = ({ faults, chosen, detail }) =>
  faults.filter(
    (fault) =>
      fault.action === "pause" &&
      fault.left === null &&
      POINTS.includes(fault.point) &&
      [null, chosen, detail?.transactional_id].includes(fault.transactional_id),
  );

/**
 * @param {Scene} scene
 * @param {string} id Empty for any transaction.
 */
async function stopAtEachPoint(scene, id) {
  for (const point of POINTS.filter((point) => !stops(scene).some((fault) => fault.point === point))) {
    await call("POST", "faults", {}, { point, action: "pause", take: "all", transactional_id: id || null });
  }
}

/** @type {Record<string, (scene: Scene) => Promise<void>>} */
export const CONTROLS = {
  pause: (scene) => stopAtEachPoint(scene, scene.chosen),

  async step(scene) {
    if (!scene.detail?.paused) return;
    await stopAtEachPoint(scene, scene.detail.transactional_id);
    await call("POST", "faults/release", { rule: scene.detail.paused.rule });
  },

  async resume(scene) {
    const holding = scene.detail?.paused?.rule;
    const rules = stops(scene).map((fault) => fault.id);
    // The rule that holds goes last, or the next one would catch what it lets go.
    for (const rule of rules.filter((rule) => rule !== holding)) await call("DELETE", "faults", { rule });
    if (holding === undefined) return;
    await (rules.includes(holding)
      ? call("DELETE", "faults", { rule: holding })
      : call("POST", "faults/release", { rule: holding }));
  },
};

/** @param {Scene | undefined} scene Without one, faults are off. */
export function drawLab(scene) {
  byId("lab", HTMLElement).hidden = !scene;
  if (!scene) return;
  const [isArmed, isPaused] = [stops(scene).length > 0, Boolean(scene.detail?.paused)];
  byId("pause", HTMLButtonElement).disabled = isArmed || isPaused;
  byId("step", HTMLButtonElement).disabled = !isPaused;
  byId("resume", HTMLButtonElement).disabled = !isArmed && !isPaused;
  byId("lab-hint", HTMLElement).textContent = isArmed && !isPaused ? "Waiting for a commit or an abort…" : "";
}
