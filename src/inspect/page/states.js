// The state diagram. Its states and arrows come from the coordinator's table; only the places are chosen here.

import { byId, html, redraw, rem, svg } from "./dom.js";

/** @import { Detail, Machine } from "./api.js" */
/** @typedef {{x: number, y: number}} Point */
/** @typedef {{sources: string[], to: string, causes: string[]}} Edge */

const HALF_HEIGHT = 21;
const LINE_HEIGHT = 17;
/** In less room the causes would be too small to read, and are left to the list below the diagram. */
const WIDE_MIN_REM = 40;

/**
 * @param {number} width
 * @param {number} halfWidth Of a state.
 * @param {number} middle Where the second column stands.
 * @param {number[]} rows
 */
function layout(width, halfWidth, middle, [open, idle, dead]) {
  const [left, right] = [halfWidth + 12, width - halfWidth - 12];
  /** @type {Record<string, Point>} */
  const places = {
    PrepareCommit: { x: left, y: open },
    Ongoing: { x: middle, y: open },
    PrepareAbort: { x: right, y: open },
    CompleteCommit: { x: left, y: idle },
    Empty: { x: middle, y: idle },
    CompleteAbort: { x: right, y: idle },
    Dead: { x: right, y: dead },
  };
  return { width, height: dead + 27, halfWidth, places, box: { x: 2, y: idle - 31, width: width - 4, height: 62 } };
}

const WIDE = layout(860, 86, 400, [68, 213, 297]);
const NARROW = layout(530, 76, 265, [50, 134, 214]);

/** @typedef {typeof WIDE} Layout */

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
 * @param {Layout} layout
 * @returns {{path: string, label: Point, anchor: string, perLine: number}}
 */
function route(edge, { places, box, halfWidth }) {
  const [from, to] = [places[edge.sources[0]], places[edge.to]];
  const [top, bottom] = [to.y - HALF_HEIGHT, to.y + HALF_HEIGHT];
  if (edge.sources.length > 1) {
    const floor = box.y + box.height;
    if (edge.sources.includes(edge.to)) {
      const path = `M${to.x - 30} ${floor} C${to.x - 30} ${floor + 40} ${to.x + 30} ${floor + 40} ${to.x + 30} ${bottom}`;
      return { path, label: { x: to.x, y: floor + 43 }, anchor: "middle", perLine: 2 };
    }
    const [start, end] = to.y < box.y ? [box.y, bottom] : [floor, top];
    // It keeps to the left, beside any arrow that comes the other way.
    const x = to.x === places.Ongoing.x ? to.x : to.x - 60;
    return { path: `M${x} ${start} V${end}`, label: { x: x - 9, y: (start + end) / 2 }, anchor: "end", perLine: 1 };
  }
  if (from === to) {
    const path = `M${to.x - 24} ${top} C${to.x - 24} ${top - 32} ${to.x + 24} ${top - 32} ${to.x + 24} ${top}`;
    return { path, label: { x: to.x, y: top - 36 }, anchor: "middle", perLine: 4 };
  }
  if (from.y === to.y) {
    const side = Math.sign(to.x - from.x) * halfWidth;
    const lines = Math.ceil(edge.causes.length / 2);
    const label = { x: (from.x + to.x) / 2, y: to.y - 6 - (lines * LINE_HEIGHT) / 2 };
    return { path: `M${from.x + side} ${to.y} H${to.x - side}`, label, anchor: "middle", perLine: 2 };
  }
  const [x, start] = [to.x - 28, from.y + HALF_HEIGHT];
  return {
    path: `M${x} ${start} V${top}`,
    label: { x: x + 9, y: (start + box.y) / 2 },
    anchor: "start",
    perLine: 1,
  };
}

/**
 * @param {Edge} edge
 * @param {boolean} isTaken
 * @param {Layout} layout
 */
function arrow(edge, isTaken, layout) {
  const { path, label, anchor, perLine } = route(edge, layout);
  const count = layout === WIDE ? Math.ceil(edge.causes.length / perLine) : 0;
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
 * @param {Layout} layout
 */
function node(state, isLit, { places, halfWidth }) {
  const { x, y } = places[state];
  const box = { x: x - halfWidth, y: y - HALF_HEIGHT, width: 2 * halfWidth, height: 2 * HALF_HEIGHT, rx: 10 };
  const attributes = { class: isLit ? "node lit" : "node", "data-state": state };
  return svg("g", attributes, svg("rect", box), svg("text", { x, y, "text-anchor": "middle" }, state));
}

/** @param {Edge} edge */
const inWords = ({ sources, to, causes }) =>
  html("li", {}, html("b", {}, `${sources.join(", ")} → ${to}`), `: ${causes.join(", ")}`);

/**
 * @param {Machine} machine
 * @param {Detail | undefined} detail
 */
export function drawStates(machine, detail) {
  const diagram = byId("states", SVGSVGElement);
  const layout = byId("machine", HTMLElement).clientWidth / rem() < WIDE_MIN_REM ? NARROW : WIDE;
  const previous = detail?.timeline.findLast((step) => step.state)?.previous_state ?? "";
  const [edges, { box }] = [edgesOf(machine), layout];
  const head = { id: "head", viewBox: "0 0 10 10", refX: 9, refY: 5, orient: "auto", markerUnits: "userSpaceOnUse" };
  diagram.setAttribute("viewBox", `0 0 ${layout.width} ${layout.height}`);
  diagram.setAttribute("aria-label", `State diagram${detail ? `, at ${detail.state}` : ""}`);
  redraw(
    diagram,
    svg("marker", { ...head, markerWidth: 12, markerHeight: 12 }, svg("path", { d: "M0 0 10 5 0 10z" })),
    svg("rect", { class: "idle", ...box, rx: 16 }),
    svg("text", { class: "caption", x: box.x + 14, y: box.y + box.height + 15 }, "no transaction is open"),
    ...machine.states.map((state) => node(state, state === detail?.state, layout)),
    ...edges.map((edge) => arrow(edge, edge.to === detail?.state && edge.sources.includes(previous), layout)),
  );
  byId("causes", HTMLElement).hidden = layout === WIDE;
  redraw(byId("cause-list", HTMLElement), ...edges.map(inWords));
}
