// The state diagram. Its states and arrows come from the coordinator's table; only the places are chosen here.

import { byId, redraw, svg } from "./dom.js";

/** @import { Detail, Machine } from "./api.js" */
/** @typedef {{x: number, y: number}} Point */
/** @typedef {{sources: string[], to: string, causes: string[]}} Edge */

const HALF = { width: 86, height: 21 };
const LINE_HEIGHT = 17;
const IDLE_BOX = { x: 4, y: 182, width: 852, height: 62 };

/** @type {Record<string, Point>} */
const PLACES = {
  PrepareCommit: { x: 102, y: 68 },
  Ongoing: { x: 400, y: 68 },
  PrepareAbort: { x: 758, y: 68 },
  CompleteCommit: { x: 102, y: 213 },
  Empty: { x: 400, y: 213 },
  CompleteAbort: { x: 758, y: 213 },
  Dead: { x: 758, y: 297 },
};

/**
 * States that share all their arrows are drawn in one box, and each of those arrows once.
 * @param {Machine} machine
 */
function edgesOf(machine) {
  /** @param {string} state */
  const exits = (state) => machine.transitions.filter((it) => it.from === state).map((it) => [it.to, it.causes]);
  /** @type {Map<string, Edge>} */
  const edges = new Map();
  for (const { from, to, causes } of machine.transitions) {
    const key = JSON.stringify([exits(from), to, causes]);
    edges.set(key, { sources: [...(edges.get(key)?.sources ?? []), from], to, causes });
  }
  return [...edges.values()];
}

/**
 * @param {Edge} edge
 * @returns {{path: string, label: Point, anchor: string, perLine: number}}
 */
function route(edge) {
  const [from, to] = [PLACES[edge.sources[0]], PLACES[edge.to]];
  const [top, bottom] = [to.y - HALF.height, to.y + HALF.height];
  if (edge.sources.length > 1) {
    const floor = IDLE_BOX.y + IDLE_BOX.height;
    if (edge.sources.includes(edge.to)) {
      const path = `M${to.x - 30} ${floor} C${to.x - 30} ${floor + 40} ${to.x + 30} ${floor + 40} ${to.x + 30} ${bottom}`;
      return { path, label: { x: to.x, y: floor + 43 }, anchor: "middle", perLine: 2 };
    }
    const [start, end] = to.y < IDLE_BOX.y ? [IDLE_BOX.y, bottom] : [floor, top];
    // It keeps to the left, beside any arrow that comes the other way.
    const x = to.x === PLACES.Ongoing.x ? to.x : to.x - 60;
    return { path: `M${x} ${start} V${end}`, label: { x: x - 9, y: (start + end) / 2 }, anchor: "end", perLine: 1 };
  }
  if (from === to) {
    const path = `M${to.x - 24} ${top} C${to.x - 24} ${top - 32} ${to.x + 24} ${top - 32} ${to.x + 24} ${top}`;
    return { path, label: { x: to.x, y: top - 36 }, anchor: "middle", perLine: 4 };
  }
  if (from.y === to.y) {
    const side = Math.sign(to.x - from.x) * HALF.width;
    const lines = Math.ceil(edge.causes.length / 2);
    const label = { x: (from.x + to.x) / 2, y: to.y - 6 - (lines * LINE_HEIGHT) / 2 };
    return { path: `M${from.x + side} ${to.y} H${to.x - side}`, label, anchor: "middle", perLine: 2 };
  }
  const [x, start] = [to.x - 28, from.y + HALF.height];
  return {
    path: `M${x} ${start} V${top}`,
    label: { x: x + 9, y: (start + IDLE_BOX.y) / 2 },
    anchor: "start",
    perLine: 1,
  };
}

/**
 * @param {Edge} edge
 * @param {boolean} isTaken
 */
function arrow(edge, isTaken) {
  const { path, label, anchor, perLine } = route(edge);
  const count = Math.ceil(edge.causes.length / perLine);
  const lines = Array.from({ length: count }, (_, index) => {
    const y = label.y + (index - (count - 1) / 2) * LINE_HEIGHT;
    const causes = edge.causes.slice(index * perLine, (index + 1) * perLine);
    return svg("text", { x: label.x, y, "text-anchor": anchor }, causes.join(", "));
  });
  const attributes = {
    class: isTaken ? "edge taken" : "edge",
    "data-from": edge.sources.join(" "),
    "data-to": edge.to,
  };
  return svg("g", attributes, svg("path", { d: path, "marker-end": "url(#head)" }), ...lines);
}

/**
 * @param {string} state
 * @param {boolean} isLit
 */
function node(state, isLit) {
  const { x, y } = PLACES[state];
  const box = { x: x - HALF.width, y: y - HALF.height, width: 2 * HALF.width, height: 2 * HALF.height, rx: 10 };
  const attributes = { class: isLit ? "node lit" : "node", "data-state": state };
  return svg("g", attributes, svg("rect", box), svg("text", { x, y, "text-anchor": "middle" }, state));
}

/**
 * @param {Machine} machine
 * @param {Detail | undefined} detail
 */
export function drawStates(machine, detail) {
  const diagram = byId("states", SVGSVGElement);
  const previous = detail?.timeline.findLast((step) => step.state)?.previous_state ?? "";
  diagram.setAttribute("viewBox", "0 0 860 324");
  redraw(diagram, [previous, detail?.state], () => {
    const head = { id: "head", viewBox: "0 0 10 10", refX: 9, refY: 5, orient: "auto", markerUnits: "userSpaceOnUse" };
    return [
      svg("marker", { ...head, markerWidth: 12, markerHeight: 12 }, svg("path", { d: "M0 0 10 5 0 10z" })),
      svg("rect", { class: "idle", ...IDLE_BOX, rx: 16 }),
      svg(
        "text",
        { class: "caption", x: IDLE_BOX.x + 14, y: IDLE_BOX.y + IDLE_BOX.height + 15 },
        "no transaction is open",
      ),
      ...machine.states.map((state) => node(state, state === detail?.state)),
      ...edgesOf(machine).map((edge) => arrow(edge, edge.to === detail?.state && edge.sources.includes(previous))),
    ];
  });
}
