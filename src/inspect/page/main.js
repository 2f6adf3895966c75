// Keeps the live page up to date. It asks again and again, and holds no stream open, because a browser gives all
// tabs together only six connections to one host.

import { Refusal, call } from "./api.js";
import { isOneProcess, keepAskingControl, showNodes, watchControl } from "./control.js";
import { drawLab, watchLab } from "./lab.js";
import { noteFailure, noteShown, watchLink } from "./link.js";
import { pageOfPartitions } from "./partitions.js";
import { drawShares } from "./shares.js";
import { RECORDS_SHOWN } from "./strips.js";
import { chosenId, draw, showsActors, watchView } from "./view.js";

/** @import { Broker, Detail, Cluster, Machine, Query, Replicas, Transaction } from "./api.js" */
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

/**
 * @param {string[]} partitions
 * @returns {Promise<Loaded[]>}
 */
async function loadReplicas(partitions) {
  /** @type {Replicas[]} */
  const found = await call("GET", "replicas", { partitions: partitions.join(), count: RECORDS_SHOWN });
  const gone = "There is no such partition.";
  return partitions.map((partition) => found.find((it) => it.partition === partition) ?? { partition, error: gone });
}

/**
 * @param {Query} query
 * @returns {Promise<Detail | undefined>}
 */
const loadDetail = (query) =>
  call("GET", "transaction", query).catch((error) => {
    if (!(error instanceof Refusal && error.status === 404)) throw error;
  });

/** @param {Broker} broker */
async function refresh({ topics, bootstrap, faults_enabled: hasFaults, in_cluster: inCluster, node_id: own }) {
  const chosen = chosenId();
  /** @type {[Machine, Transaction[], Cluster | undefined]} */
  const [states, all, cluster] = await Promise.all([
    machine ?? call("GET", "states"),
    call("GET", "transactions"),
    inCluster ? call("GET", "cluster") : undefined,
  ]);
  machine = states;
  all.sort((a, b) => (b.active_at_ms ?? 0) - (a.active_at_ms ?? 0));
  // Between two coordinators an id is in no list, and its story goes on.
  const wanted = chosen || shownId;
  const isUnlisted = inCluster && wanted && all.every((it) => it.transactional_id !== wanted);
  const listed = chosen ? all.find((it) => it.transactional_id === chosen) : latest(all);
  const id = isUnlisted ? wanted : (listed?.transactional_id ?? "");
  const query = { id, fold: "true" };
  const detail = id ? await loadDetail(query) : undefined;
  if (detail && isUnlisted) all.push(detail);
  const page = pageOfPartitions(topics, detail, inCluster);
  const [strips, messages, faults, story, shares] = await Promise.all([
    inCluster ? loadReplicas(page.shown) : Promise.all(page.shown.map(loadStrip)),
    id && showsActors() ? call("GET", "transaction/messages", query) : undefined,
    hasFaults ? call("GET", "faults") : undefined,
    // Until there is a transaction, the diagram tells of nodes, links and replicas.
    inCluster && all.length === 0 && !chosen ? call("GET", "story") : undefined,
    call("GET", "shares"),
  ]);
  // The user has moved on meanwhile.
  if (chosen !== chosenId()) return;
  // An id that stays without a coordinator must not keep the page from a livelier one.
  const isLeft = isUnlisted && (listed?.active_at_ms ?? 0) - (detail?.active_at_ms ?? 0) > LOYALTY_MS;
  shownId = detail && !isLeft ? id : "";
  showNodes({ cluster, detail, partitions: strips.filter((it) => "replicas" in it) });
  draw({
    machine,
    topics,
    bootstrap,
    all,
    detail,
    page,
    strips,
    messages: story ? { enabled: true, ...story } : messages,
  });
  drawShares(shares);
  const coordinator = detail?.coordinator?.node;
  drawLab(faults, detail, coordinator === own || isOneProcess() ? undefined : coordinator);
}

async function look() {
  const [at, wasOutdated] = [Date.now(), isOutdated];
  isOutdated = false;
  try {
    /** @type {Broker} */
    const broker = await call("GET", "broker");
    if (broker.in_cluster) keepAskingControl();
    // The sequence is one node's, and says nothing of the others.
    const isQuiet = !broker.in_cluster && broker.sequence === last.sequence;
    if (!wasOutdated && isQuiet && at - last.at < REFRESH_EVERY_MS) return;
    await refresh(broker);
    last = { sequence: broker.sequence, at };
    noteShown(at);
  } catch (error) {
    const isUnavailable = error instanceof Refusal && error.status === 503;
    if (isUnavailable) keepAskingControl();
    // In a cluster, the node that was answering has gone, and another may answer at once.
    if (isUnavailable && last.at) isOutdated = true;
    else noteFailure(error);
    last.at = 0;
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
watchControl(refreshSoon);
watchLab(() => shownId, refreshSoon);
document.addEventListener("visibilitychange", refreshSoon);
keepLooking();
