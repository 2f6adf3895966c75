// Keeps the live page up to date. It asks again and again, and holds no stream open, because a browser gives all
// tabs together only six connections to one host.

import { Refusal, call } from "./api.js";
import { drawLab, watchLab } from "./lab.js";
import { noteFailure, noteShown, watchLink } from "./link.js";
import { pageOfPartitions } from "./partitions.js";
import { RECORDS_SHOWN } from "./strips.js";
import { chosenId, draw, showsActors, watchView } from "./view.js";

/** @import { Broker, Detail, Machine, Query, Transaction } from "./api.js" */
/** @import { Loaded } from "./strips.js" */

const LOOK_EVERY_MS = 200;
/** Without news of any transaction. Clocks run, and other producers write. */
const REFRESH_EVERY_MS = 1000;
/** When following the latest, an id keeps the page until it is this far behind another. */
const LOYALTY_MS = 2000;

/** @type {Machine | undefined} */
let machine;
let shownId = "";
/** Of the last refresh. */
let last = { sequence: 0, at: 0 };
let isOutdated = true;
let wake = () => {};

function refreshSoon() {
  isOutdated = true;
  wake();
}

/** @param {Transaction[]} newestFirst */
function latest(newestFirst) {
  const shown = newestFirst.find((it) => it.transactional_id === shownId);
  const isLively = shown && (newestFirst[0].active_at_ms ?? 0) - (shown.active_at_ms ?? 0) < LOYALTY_MS;
  const paused = shown?.paused ? shown : newestFirst.find((it) => it.paused);
  return paused ?? (isLively ? shown : newestFirst.at(0));
}

/**
 * @param {string} partition
 * @returns {Promise<Loaded>}
 */
async function loadStrip(partition) {
  const dash = partition.lastIndexOf("-");
  const query = { topic: partition.slice(0, dash), partition: partition.slice(dash + 1), count: RECORDS_SHOWN };
  try {
    return await call("GET", "records", query);
  } catch (error) {
    if (error instanceof Refusal) return { partition, error: error.message };
    throw error;
  }
}

/** @param {Broker} broker */
async function refresh({ topics, bootstrap, faults_enabled: hasFaults }) {
  const chosen = chosenId();
  /** @type {[Machine, Transaction[]]} */
  const [states, all] = await Promise.all([machine ?? call("GET", "states"), call("GET", "transactions")]);
  machine = states;
  all.sort((a, b) => (b.active_at_ms ?? 0) - (a.active_at_ms ?? 0));
  const id = (chosen ? all.find((it) => it.transactional_id === chosen) : latest(all))?.transactional_id ?? "";
  /** @type {Query} */
  const query = { id, fold: "true" };
  /** @type {Detail | undefined} */
  const detail = id ? await call("GET", "transaction", query) : undefined;
  const page = pageOfPartitions(topics, detail);
  const [strips, messages, faults] = await Promise.all([
    Promise.all(page.shown.map(loadStrip)),
    id && showsActors() ? call("GET", "transaction/messages", query) : undefined,
    hasFaults ? call("GET", "faults") : undefined,
  ]);
  // The user has moved on meanwhile.
  if (chosen !== chosenId()) return;
  shownId = id;
  draw({ machine, topics, bootstrap, all, detail, messages, page, strips });
  drawLab(faults, detail);
}

async function look() {
  const [at, wasOutdated] = [Date.now(), isOutdated];
  isOutdated = false;
  try {
    /** @type {Broker} */
    const broker = await call("GET", "broker");
    if (!wasOutdated && broker.sequence === last.sequence && at - last.at < REFRESH_EVERY_MS) return;
    await refresh(broker);
    last = { sequence: broker.sequence, at };
    noteShown(at);
  } catch (error) {
    last.at = 0;
    noteFailure(error);
  }
}

async function keepLooking() {
  for (;;) {
    const started = Date.now();
    await look();
    if (isOutdated) continue;
    // A busy broker is left half of its time.
    const rest = Math.min(Math.max(LOOK_EVERY_MS, Date.now() - started), REFRESH_EVERY_MS);
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(resolve, last.at ? rest : REFRESH_EVERY_MS);
    });
  }
}

watchView(refreshSoon);
watchLink(refreshSoon);
watchLab(() => shownId, refreshSoon);
document.addEventListener("visibilitychange", refreshSoon);
keepLooking();
