// Plays a saved run, which is in the page itself, one step at a time.

import { byId, html, onKey, redraw, setAvailable, visible } from "./dom.js";
import { isCaption, isMessage, isShared, logsOf, stepsOf, stripAt, topicsOf, transactionsAt } from "./history.js";
import { drawNodes } from "./nodes.js";
import { pageOfPartitions } from "./partitions.js";
import { bestOf } from "./replicas.js";
import { nodesAt, replicasAt } from "./rewind.js";
import { inWords, scrollToNewest } from "./sequence.js";
import { RECORDS_SHOWN } from "./strips.js";
import { chosenId, draw, showsActors, watchView } from "./view.js";

/** @import { Detail, Machine, Step } from "./api.js" */
/** @import { Loaded } from "./strips.js" */
/** @import { Run } from "./history.js" */

const STEP_MS = 700;
const READING_MS_PER_CHARACTER = 30;

/** @type {{machine: Machine, runs: Run[]}} */
const { machine, runs } = JSON.parse(byId("saved", HTMLScriptElement).text);
const runChooser = byId("run", HTMLSelectElement);
const slider = byId("position", HTMLInputElement);

/** @param {Run} run */
function open(run) {
  const steps = stepsOf(run);
  const logs = logsOf(run, steps);
  return {
    saved: run,
    inCluster: run.snapshots.length > 0,
    steps,
    logs,
    topics: topicsOf(logs),
    hasMessages: steps.some(isMessage),
  };
}

let run = open(runs[0]);
/** The sequence of the last step that has happened. */
let now = 0;
/** @type {number | undefined} */
let timer;

/**
 * Among the actors' messages, the coordinator's changes of state and the faults are kept as notes.
 * @param {Step} step
 */
const isAmongActors = (step) =>
  isMessage(step) || isCaption(step) || /^(transition|replayed|takeover|fault|release)$/.test(step.kind);

/** The steps that the buttons stop at: those that are drawn. */
function stops() {
  const [id, isOfActors] = [chosenId(), showsActors() && run.hasMessages];
  const drawn = run.steps.filter((step) => (isOfActors ? isAmongActors(step) : !isMessage(step)));
  return drawn.filter((step) => !id || isShared(step) || step.transactional_id === id);
}

/** How many of the run's own steps have happened, which leaves out the captions that were put among them. */
const doneCount = () =>
  run.steps.slice(0, now + 1).filter((step) => step.kind === "control" || !isCaption(step)).length;

/** @param {string} partition */
function wholeStrip(partition) {
  const log = run.logs.get(partition);
  return (run.inCluster && replicasAt(run.saved, doneCount(), partition)) || (log && stripAt(partition, log, now));
}

/** @param {Detail} detail */
function withHolds(detail) {
  const holds = detail.partitions.filter((name) => {
    const whole = wholeStrip(name);
    const log = whole && "replicas" in whole ? bestOf(whole) : whole;
    return log?.records.some((it) => it.fate === "open" && it.producer_id === detail.producer_id);
  });
  return { ...detail, holds, timeline: detail.timeline.filter((step) => !isMessage(step)) };
}

/** @param {string} partition */
function strip(partition) {
  const whole = wholeStrip(partition);
  if (!whole) return { partition, error: "The run has none of its records." };
  return "replicas" in whole ? whole : { ...whole, records: whole.records.slice(-RECORDS_SHOWN) };
}

/**
 * @param {Detail | undefined} detail
 * @param {Loaded[]} strips
 */
function showNodes(detail, strips) {
  const [at, { cluster, control }] = nodesAt(run.saved, doneCount());
  const partitions = strips.filter((it) => "replicas" in it);
  // The snapshot has counted them at another step.
  const nodes = cluster.nodes.map((it) => ({ ...it, leads: 0 }));
  drawNodes({ cluster: { ...cluster, nodes }, control: control ?? undefined, detail, partitions, hasButtons: false });
  redraw(byId("nodes-age", HTMLElement), at > doneCount() && "as they stood some steps later");
}

function drawPlayer() {
  const all = stops();
  const at = all.findLastIndex((step) => step.sequence <= now);
  Object.assign(slider, { max: all.length, value: at + 1 });
  redraw(byId("count", HTMLElement), `step ${at + 1} of ${all.length}`);
  for (const id of ["first", "back"]) setAvailable(id, at > 0);
  for (const id of ["on", "skip", "last"]) setAvailable(id, at < all.length - 1);
  redraw(byId("play", HTMLElement), timer === undefined ? "Play" : "Stop");

  const past = run.steps.slice(0, now + 1);
  const told = past
    .slice(
      Math.max(
        0,
        past.findLastIndex((step) => step.kind === "say"),
      ),
    )
    .filter(isCaption);
  const lines = told.map(({ kind, label }) => html("span", { "data-kind": kind }, visible(label)));
  redraw(byId("narration", HTMLElement), ...lines);
  byId("narration", HTMLElement).hidden = !run.steps.some((step) => step.kind === "say");
  redraw(byId("happened", HTMLElement), all[at] && !isCaption(all[at]) && inWords(all[at]));
}

function show() {
  const [all, id] = [transactionsAt(run.steps, now), chosenId()];
  const found = id ? all.find((it) => it.transactional_id === id) : all.at(0);
  const detail = found && withHolds(found);
  const page = pageOfPartitions(run.topics, detail, run.inCluster);
  const strips = page.shown.map(strip);
  if (run.inCluster) showNodes(detail, strips);
  /** @param {Step} step */
  const onActorsLane = (step) => (isMessage(step) || isCaption(step) ? step : { ...step, from: ["txn-coordinator"] });
  const steps = found?.timeline.filter(isAmongActors).map(onActorsLane) ?? [];
  const messages = showsActors() ? { enabled: run.hasMessages, steps } : undefined;
  draw({ machine, topics: run.topics, bootstrap: null, all, detail, messages, page, strips });
  drawPlayer();
}

/** @param {Step | undefined} step */
function goTo(step) {
  now = step?.sequence ?? now;
  show();
  scrollToNewest();
}

/** @param {(step: Step) => unknown} [isWanted] */
const next = (isWanted = () => true) => stops().find((step) => step.sequence > now && isWanted(step));

/** @param {Step | undefined} step */
function stopAt(step) {
  clearTimeout(timer);
  timer = undefined;
  goTo(step);
}

/** @param {Step | undefined} step */
function playFrom(step) {
  if (!step || step === stops().at(-1)) return stopAt(step);
  const reading = isCaption(step) ? step.label.length * READING_MS_PER_CHARACTER : 0;
  timer = setTimeout(() => playFrom(next()), STEP_MS + reading);
  goTo(step);
}

/** @type {[id: string, key: string, act: () => void][]} */
const CONTROLS = [
  ["first", "Home", () => stopAt(stops().at(0))],
  [
    "back",
    "ArrowLeft",
    () =>
      stopAt(
        stops()
          .filter((step) => step.sequence <= now)
          .at(-2),
      ),
  ],
  ["on", "ArrowRight", () => stopAt(next())],
  [
    "skip",
    "t",
    () => stopAt(next((step) => step.state !== null && step.state !== step.previous_state) ?? stops().at(-1)),
  ],
  ["last", "End", () => stopAt(stops().at(-1))],
  ["play", "p", () => (timer === undefined ? playFrom(next() ?? stops().at(0)) : stopAt(undefined))],
];

for (const [id, key, act] of CONTROLS) {
  byId(id, HTMLButtonElement).addEventListener("click", act);
  onKey(key, act);
}
slider.addEventListener("input", () => stopAt(stops()[slider.valueAsNumber - 1]));
runChooser.addEventListener("change", () => {
  [run, now] = [open(runs[runChooser.selectedIndex]), 0];
  stopAt(stops().at(0));
});
redraw(runChooser, ...runs.map(({ title }) => html("option", {}, visible(title))));
redraw(byId("run-title", HTMLElement), runs.length === 1 && visible(runs[0].title));
runChooser.hidden = runs.length === 1;
byId("player", HTMLElement).hidden = byId("story", HTMLElement).hidden = false;
document.body.dataset.link = "saved";
redraw(byId("link", HTMLElement), "saved run");
watchView(show);
goTo(stops().at(0));
