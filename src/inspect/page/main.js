// Keeps the page up to date: once a second, and at once when the chosen transaction has news.

import { Refusal, call, follow, keepToken } from "./api.js";
import { byId, html, redraw, visible } from "./dom.js";
import { CONTROLS, drawLab } from "./lab.js";
import { drawSequence } from "./sequence.js";
import { drawStates } from "./states.js";
import { drawStrips, loadStrips, partitionsToShow } from "./strips.js";
import { drawSummary } from "./summary.js";

/** @import { Broker, Detail, Machine, Transaction } from "./api.js" */
/** @import { Scene } from "./lab.js" */

const TICK_MS = 1000;
const REST_MIN_MS = 100;
/** When following the latest, an id keeps the page until it is this far behind another. */
const LOYALTY_MS = 2000;
const MENU_MAX = 200;

const chooser = byId("chosen", HTMLSelectElement);
const topicChooser = byId("topic", HTMLSelectElement);
const problem = byId("problem", HTMLElement);

/** @type {Scene | undefined} */
let scene;
/** @type {{id: string, stop: AbortController} | undefined} */
let stream;
let shownId = "";
let hasNews = false;
let wake = () => {};

const chosenId = () => new URLSearchParams(location.hash.slice(1)).get("id") ?? "";

function refreshSoon() {
  hasNews = true;
  wake();
}

/** @param {Transaction[]} newestFirst */
function latest(newestFirst) {
  const shown = newestFirst.find((it) => it.transactional_id === shownId);
  const isLively = shown && (newestFirst[0].active_at_ms ?? 0) - (shown.active_at_ms ?? 0) < LOYALTY_MS;
  const paused = shown?.paused ? shown : newestFirst.find((it) => it.paused);
  return paused ?? (isLively ? shown : newestFirst.at(0));
}

/** @param {string} id */
function listenTo(id) {
  if (stream?.id === id) return;
  stream?.stop.abort();
  const own = (stream = { id, stop: new AbortController() });
  const forget = () => stream === own && (stream = undefined);
  follow(id, own.stop.signal, refreshSoon).then(forget, forget);
}

/**
 * @param {HTMLSelectElement} menu
 * @param {string} value
 * @param {string} blank What the empty value stands for.
 * @param {string[]} names
 */
function drawMenu(menu, value, blank, names) {
  const values = [...new Set(["", value, ...names.slice(0, MENU_MAX)])].sort();
  redraw(menu, values, () => values.map((name) => html("option", { value: name }, visible(name) || blank)));
  if (menu.value !== value) menu.value = value;
}

async function refresh() {
  /** @type {[Broker, Machine, Transaction[]]} */
  const [broker, machine, all] = await Promise.all([
    call("GET", "broker"),
    call("GET", "states"),
    call("GET", "transactions"),
  ]);
  all.sort((a, b) => (b.active_at_ms ?? 0) - (a.active_at_ms ?? 0));
  const chosen = chosenId();
  shownId = (chosen ? all.find((it) => it.transactional_id === chosen) : latest(all))?.transactional_id ?? "";
  /** @type {Detail | undefined} */
  const detail = shownId ? await call("GET", "transaction", { id: shownId }) : undefined;
  const partitions = partitionsToShow(broker, topicChooser.value, detail);
  const [strips, faults] = await Promise.all([loadStrips(partitions), broker.faults_enabled && call("GET", "faults")]);
  scene = faults ? { faults, chosen, detail } : undefined;
  if (shownId) listenTo(shownId);

  const [ids, topics] = [all.map((it) => it.transactional_id), broker.topics.map((it) => it.name)];
  drawMenu(chooser, chosenId(), "the latest", ids);
  drawMenu(topicChooser, topicChooser.value, "of this transaction", topics);
  drawSummary(detail);
  drawStates(machine, detail);
  drawStrips(strips, partitions.length, detail);
  drawSequence(detail?.timeline ?? []);
  drawLab(scene);
}

/** @param {unknown} error Nothing, if the broker has answered. */
function drawLink(error) {
  const refusal = error instanceof Refusal ? error : undefined;
  const isLocked = refusal?.status === 401;
  byId("login", HTMLElement).hidden = !isLocked;
  document.body.dataset.link = isLocked ? "locked" : error ? "lost" : "live";
  const trouble = refusal ? visible(refusal.message) : "the broker does not answer; this is the last that it showed";
  byId("link", HTMLElement).textContent = isLocked ? "locked" : error ? trouble : "live";
}

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function keepRefreshing() {
  for (;;) {
    const started = performance.now();
    hasNews = false;
    await refresh().then(() => drawLink(undefined), drawLink);
    // A busy broker is left at least half of its time.
    await sleep(Math.max(REST_MIN_MS, performance.now() - started));
    if (!hasNews) await Promise.race([sleep(TICK_MS), new Promise((resolve) => (wake = () => resolve(null)))]);
  }
}

for (const [name, act] of Object.entries(CONTROLS)) {
  const button = byId(name, HTMLButtonElement);
  button.addEventListener("click", async () => {
    button.disabled = problem.hidden = true;
    try {
      if (scene) await act({ ...scene, faults: await call("GET", "faults") });
    } catch (error) {
      problem.textContent = `Could not ${name}: ${error instanceof Error ? visible(error.message) : error}`;
      problem.hidden = false;
    }
    refreshSoon();
  });
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (event.key === name[0] && !isTyping && !event.ctrlKey && !event.metaKey && !event.altKey) button.click();
  });
}
chooser.addEventListener("change", () => {
  location.hash = chooser.value && String(new URLSearchParams({ id: chooser.value }));
});
byId("login", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token", HTMLInputElement).value);
  refreshSoon();
});
topicChooser.addEventListener("change", refreshSoon);
addEventListener("hashchange", refreshSoon);
addEventListener("resize", refreshSoon);
keepRefreshing();
