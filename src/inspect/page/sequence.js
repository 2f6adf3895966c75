// The sequence diagram, of a transaction's requests or of the messages between actors.

import { byId, counted, duration, html, inNaturalOrder, inPartitionOrder, redraw, shortened, visible } from "./dom.js";
import { badge } from "./nodes.js";

/** @import { Messages, Step } from "./api.js" */
/** @typedef {{names: string[], indexOf: (lane: string) => number}} Lanes */

const ROWS_AT_ONCE = 200;

/**
 * The lanes from left to right. Those of a group beyond its `max` share one lane, named `rest`.
 * The first pattern that matches decides.
 */
const GROUPS = [
  { place: 0, pattern: /^client$/, max: 1, rest: "" },
  { place: 1, pattern: /^connection\//, max: 2, rest: "other connections" },
  { place: 2, pattern: /coordinator$/, max: Infinity, rest: "" },
  { place: 3, pattern: /^partition\/__(transaction_state|consumer_offsets)-/, max: 2, rest: "other internal" },
  { place: 6, pattern: /^(partition\/)?__/, max: Infinity, rest: "" },
  { place: 4, pattern: /-\d+$/, max: 5, rest: "other partitions" },
  { place: 5, pattern: /^/, max: Infinity, rest: "" },
];

const scroller = byId("diagram", HTMLElement);

let rowsMax = ROWS_AT_ONCE;
/** Until the user scrolls back. */
let followsNewest = true;

/** @param {string} lane */
const groupOf = (lane) => GROUPS.find((group) => group.pattern.test(lane)) ?? GROUPS[0];

/**
 * The partitions whose strips are shown get a lane first, and then the lanes that were active last.
 * @param {Step[]} steps
 * @param {string[]} partitions
 * @returns {Lanes}
 */
function lanesOf(steps, partitions) {
  const used = new Set(steps.toReversed().flatMap((step) => [...step.from, ...step.to]));
  const preferred = partitions.flatMap((it) => [it, `partition/${it}`]).filter((it) => used.has(it));
  const byGroup = [...Map.groupBy(new Set([...preferred, ...used]), groupOf)].sort(([a], [b]) => a.place - b.place);
  const names = byGroup.flatMap(([{ max, rest, place }, lanes]) => {
    const own = lanes.slice(0, lanes.length > max ? Math.min(max, 3) : max);
    own.sort(place === 2 || place === 3 ? (a, b) => inNaturalOrder(b, a) : inPartitionOrder);
    return lanes.length > own.length ? [...own, rest] : own;
  });
  return {
    names: names.length > 0 ? names : ["client", "coordinator"],
    indexOf: (lane) => names.indexOf(names.includes(lane) ? lane : groupOf(lane).rest),
  };
}

/**
 * @param {HTMLElement} element
 * @param {number} from The lane at which it starts.
 * @param {number} to
 */
function placed(element, from, to) {
  element.style.setProperty("--left", String(Math.min(from, to)));
  element.style.setProperty("--span", String(Math.abs(to - from)));
  return element;
}

/**
 * How long an answer took, what a transaction gains, or who is behind an abort.
 * @param {Step} step
 */
function remarkOn({ kind, detail, state, previous_state: previous, added, fields, duration_ms: took }) {
  if (state && state === previous && added.length > 0) {
    return `adds ${added.length > 1 ? counted(added.length, "partition") : shortened(added[0], 24)}`;
  }
  if (kind === "send-markers") return detail.replace(/, in coordinator epoch.*/, "");
  if (kind === "leader" && fields?.is_unclean) return "unclean";
  if (state) return state === "PrepareAbort" && fields?.cause;
  return took !== null && duration(took);
}

/**
 * All that is known of a step, in words.
 * @param {Step} step
 */
export function inWords({ from, to, label, detail, request, node, time_ms: time }) {
  /** @param {string[]} lanes */
  const listed = (lanes) => (lanes.length > 3 ? `${lanes[0]} and ${lanes.length - 1} more` : lanes.join(", "));
  const clock = new Date(time).toLocaleTimeString("en-GB", {
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    fractionalSecondDigits: 3,
  });
  const route = [from, to].map(listed).filter(Boolean).join(" → ");
  const facts = [label, detail, request && `request ${request}`, node !== undefined && `on node ${node}`, clock];
  return visible(`${route}: ${facts.filter(Boolean).join(" · ")}`);
}

/**
 * @param {Step} step
 * @param {Lanes} lanes
 */
function row(step, { names, indexOf }) {
  const facts = { "data-kind": step.kind, "data-key": `${step.sequence} ${step.kind}`, tabindex: -1 };
  if (step.from.length === 0) return html("li", { ...facts, class: "caption" }, html("span", {}, visible(step.label)));
  const [sources, targets] = [step.from, step.to].map((lanes) => [...new Set(lanes.map(indexOf))]);
  const arrows = sources.flatMap((from) =>
    targets
      .filter((to) => to !== from)
      .map((to) => placed(html("span", { class: to > from ? "arrow right" : "arrow left" }), from, to)),
  );
  const remark = remarkOn(step);
  // These are not the doing of the node that saw them.
  const node = /^(replayed|leader|isr)$/.test(step.kind) ? undefined : step.node;
  const text = `${targets.length > 0 && arrows.length === 0 ? "↻ " : ""}${visible(step.label)}`;
  const label = html("span", { class: "label" }, badge(node), text, remark && " ", remark && html("small", {}, remark));
  let [left, right] = [Math.min(...sources, ...targets), Math.max(...sources, ...targets)];
  if (left === right) {
    // A note may reach over the lanes beside its own, but not out of the diagram.
    if (left === 0 || left === names.length - 1) label.dataset.edge = left === 0 ? "start" : "end";
    [left, right] = [Math.max(left - 1, 0), Math.min(right + 1, names.length - 1)];
  }
  const look = `${arrows.length > 0 ? "message" : "note"}${step.error === null ? "" : " failed"}`;
  const item = html("li", { ...facts, class: look, title: inWords(step) }, ...arrows, placed(label, left, right));
  if (step.state) item.dataset.state = step.state;
  if (step.result) item.dataset.result = step.result;
  return item;
}

/** @param {string} lane */
function heading(lane) {
  const [, kind, name] = /^(\w+\/)?(.*)$/s.exec(lane) ?? [];
  const pieces = shortened(name, 24).split(/(?<=[a-z][_.]|…)/);
  const look = groupOf(lane).place < 3 || lane === "other connections" ? "actor" : "";
  const parts = pieces.flatMap((piece) => [piece, html("wbr")]);
  return html("span", { class: look, title: visible(lane) }, kind && html("small", {}, kind), html("b", {}, ...parts));
}

/**
 * @param {Messages} messages
 * @param {string[]} partitions Those whose strips are shown.
 */
export function drawSequence({ enabled, steps: all }, partitions) {
  const list = byId("steps", HTMLOListElement);
  // The rows stay while the user is among them.
  const inFocus = all.findIndex(
    (it) => `${it.sequence} ${it.kind}` === document.activeElement?.getAttribute("data-key"),
  );
  const steps = all.slice(Math.max(0, Math.min(all.length - rowsMax, inFocus < 0 ? Infinity : inFocus)));
  const lanes = lanesOf(steps, partitions);
  scroller.style.setProperty("--lanes", String(lanes.names.length));
  scroller.hidden = !enabled;
  byId("no-messages", HTMLElement).hidden = enabled;
  const earlier = byId("earlier", HTMLElement);
  earlier.hidden = steps.length === all.length;
  redraw(earlier, `Show ${counted(Math.min(all.length - steps.length, ROWS_AT_ONCE), "earlier step")}`);
  redraw(byId("lanes", HTMLElement), ...lanes.names.map(heading));
  redraw(list, ...steps.map((step) => row(step, lanes)));
  if (followsNewest && inFocus < 0) scrollToNewest();
}

export function scrollToNewest() {
  [scroller.scrollTop, followsNewest] = [scroller.scrollHeight, true];
}

/** @param {() => void} onChange */
export function watchSequence(onChange) {
  let top = 0;
  scroller.addEventListener("scroll", () => {
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 10;
    [followsNewest, top] = [isAtEnd || (followsNewest && scroller.scrollTop >= top), scroller.scrollTop];
  });
  byId("earlier", HTMLElement).addEventListener("click", () => {
    rowsMax += ROWS_AT_ONCE;
    // The button may go, so the focus moves to the row that the earlier ones lead up to.
    const first = byId("steps", HTMLElement).firstElementChild;
    if (first instanceof HTMLElement) first.focus();
    onChange();
  });
  byId("views", HTMLElement).addEventListener("change", scrollToNewest);
}
