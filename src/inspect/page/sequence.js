// The sequence diagram: a lane for the client, the coordinator and each partition.

import { byId, duration, html, inPartitionOrder, redraw, shortName, visible } from "./dom.js";

/** @import { Step } from "./api.js" */

const STEPS_MAX = 150;
const PARTITION_LANES_MAX = 5;
const OTHERS = "others";

/**
 * The partitions that were active last get a lane each, and the rest share one.
 * @param {Step[]} steps
 */
function lanesOf(steps) {
  const actors = ["client", "coordinator"];
  const named = new Set(steps.toReversed().flatMap((step) => [...step.from, ...step.to]));
  const partitions = [...named].filter((lane) => !actors.includes(lane));
  const own = partitions.slice(0, PARTITION_LANES_MAX).sort(inPartitionOrder);
  if (own.length === 0) return [...actors, "partitions"];
  return [...actors, ...own, ...(partitions.length > own.length ? [OTHERS] : [])];
}

/**
 * @param {HTMLElement} element
 * @param {number} from The lane at which it starts.
 * @param {number} to
 */
function placed(element, from, to = from) {
  element.style.setProperty("--left", String(Math.min(from, to)));
  element.style.setProperty("--span", String(Math.abs(to - from)));
  return element;
}

/**
 * How long an answer took, or who is behind an abort.
 * @param {Step} step
 */
function remarkOn({ state, detail, duration_ms: took }) {
  if (state) return state === "PrepareAbort" && /^\w+/.exec(detail)?.[0];
  return took !== null && duration(took);
}

/**
 * @param {Step} step
 * @param {string[]} lanes
 */
function row(step, lanes) {
  /** @param {string[]} names */
  const indexes = (names) => [...new Set(names.map((name) => lanes.indexOf(lanes.includes(name) ? name : OTHERS)))];
  const [sources, targets] = [indexes(step.from), indexes(step.to)];
  const remark = remarkOn(step);
  const label = html("span", { class: "label" }, visible(step.label), remark && html("small", {}, remark));
  const parts = sources.flatMap((from) =>
    targets.map((to) => placed(html("span", { class: to > from ? "arrow right" : "arrow left" }), from, to)),
  );
  const ends = [...sources, ...targets];
  const time = new Date(step.time_ms).toLocaleTimeString();
  const item = html(
    "li",
    {
      class: targets.length > 0 ? "message" : "note",
      title: visible(`${time} ${step.detail}`),
      "data-kind": step.kind,
    },
    ...parts,
    placed(label, Math.min(...ends), Math.max(...ends)),
  );
  if (step.state) item.dataset.state = step.state;
  if (step.result) item.dataset.result = step.result;
  item.classList.toggle("failed", step.error !== null);
  return item;
}

/** @param {Step[]} timeline */
export function drawSequence(timeline) {
  const steps = timeline.slice(-STEPS_MAX);
  const lanes = lanesOf(steps);
  const list = byId("steps", HTMLOListElement);
  const wasAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  byId("flow", HTMLElement).style.setProperty("--lanes", String(lanes.length));
  redraw(byId("lanes", HTMLElement), lanes, () =>
    lanes.map((lane) => html("div", {}, html("span", { title: visible(lane) }, shortName(lane)))),
  );
  redraw(list, steps, () => steps.map((step) => row(step, lanes)));
  if (wasAtEnd) list.scrollTop = list.scrollHeight;
}
