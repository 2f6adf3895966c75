// Keeps the nodes up to date, and gives `klamm cluster` its orders. That answers also while no node does.

import { Refusal, call } from "./api.js";
import { byId, redraw, visible } from "./dom.js";
import { drawNodes } from "./nodes.js";

/** @import { Control } from "./api.js" */
/** @import { Nodes } from "./nodes.js" */

const ASK_EVERY_MS = 300;

/** @type {Nodes} */
const nodes = { partitions: [], hasButtons: true };
let isAsking = false;

/** @param {Partial<Nodes>} news */
export const showNodes = (news) => drawNodes(Object.assign(nodes, news));

/** The nodes of `klamm cluster` share their fault rules. */
export const isOneProcess = () => nodes.control !== undefined;

/** Until it turns out that the nodes are processes of their own, or that faults are off. */
export async function keepAskingControl() {
  if (isAsking) return;
  isAsking = true;
  for (;;) {
    try {
      showNodes({ control: await call("GET", "control") });
    } catch (error) {
      if (error instanceof Refusal && [403, 404].includes(error.status)) return showNodes({ control: undefined });
    }
    await new Promise((resolve) => setTimeout(resolve, ASK_EVERY_MS));
  }
}

/**
 * @param {string} action
 * @param {DOMStringMap} row
 * @returns {Promise<Control>}
 */
function order(action, { node, ends = "" }) {
  if (node) return call("POST", "control/node", {}, { action, node: Number(node) });
  const ms = action === "delay" ? Number(byId("delay", HTMLSelectElement).value) : undefined;
  return call("POST", "control/link", {}, { action, nodes: ends.split(" ").map(Number), ms });
}

/** @param {() => void} onChange */
export function watchControl(onChange) {
  const problem = byId("problem", HTMLElement);
  byId("nodes", HTMLElement).addEventListener("click", async ({ target }) => {
    if (!(target instanceof HTMLElement) || target.ariaDisabled === "true") return;
    const [action, row] = [target.dataset.action, target.closest("li")];
    if (!action || !row) return;
    try {
      showNodes({ control: await order(action, row.dataset) });
      redraw(problem);
    } catch (error) {
      redraw(problem, `Could not ${action}: ${error instanceof Error ? visible(error.message) : error}`);
    }
    onChange();
  });
}
