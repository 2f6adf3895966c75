// Which partitions are shown: of the transaction or of a topic, searched, and a page at a time.

import { byId, counted, html, inNaturalOrder, inPartitionOrder, redraw, setAvailable, shortened } from "./dom.js";

/** @import { Detail, Topic } from "./api.js" */
/** @typedef {{all: string[], found: string[], first: number, shown: string[]}} Page */

const PAGE_LENGTH = 8;
/** Of more partitions, the overview would be no quicker to read than its counts. */
const OVERVIEW_MAX = 1024;

const topicChooser = byId("topic", HTMLSelectElement);
const search = byId("partition-search", HTMLInputElement);

let first = 0;
/** What `first` counts within. */
let scope = "";

/** @param {Topic} topic */
const namesOf = ({ name, partitions }) => Array.from({ length: partitions }, (_, index) => `${name}-${index}`);

/**
 * Those of the id's last transaction that had any.
 * @param {Detail | undefined} detail
 */
function partitionsOf(detail) {
  if (!detail) return [];
  const start = detail.timeline.findLastIndex((step) => step.state === "Ongoing" && step.previous_state !== "Ongoing");
  const added = detail.timeline.slice(Math.max(start, 0)).flatMap((step) => step.added);
  return [...new Set([...detail.partitions, ...added])].sort(inPartitionOrder);
}

/**
 * What the transaction does to each partition: `held`, `released` while it ends, or else `free`.
 * @param {Detail | undefined} detail
 * @returns {(partition: string) => string}
 */
export function statusIn(detail) {
  const held = new Set(detail?.holds);
  const ending = new Set(detail?.state.startsWith("Prepare") ? detail.partitions : []);
  return (partition) => (held.has(partition) ? "held" : ending.has(partition) ? "released" : "free");
}

/**
 * @param {Topic[]} topics
 * @param {Detail | undefined} detail
 * @param {boolean} inCluster Its replicas are worth a look also while no transaction has any partition.
 * @returns {Page}
 */
export function pageOfPartitions(topics, detail, inCluster) {
  const topic = topics.find((it) => it.name === topicChooser.value);
  const own = topic ? namesOf(topic) : partitionsOf(detail);
  const all = inCluster && own.length === 0 ? topics.filter((it) => !it.name.startsWith("__")).flatMap(namesOf) : own;
  const [text, statusOf] = [all.length > PAGE_LENGTH ? search.value.trim().toLowerCase() : "", statusIn(detail)];
  const found = all.filter((it) => it.toLowerCase().includes(text) || statusOf(it) === text);
  const newScope = topic ? `topic ${topic.name}` : `id ${detail?.transactional_id}`;
  if (newScope !== scope) [scope, first] = [newScope, 0];
  first = Math.max(0, Math.min(first, found.length - 1));
  first -= first % PAGE_LENGTH;
  return { all, found, first, shown: found.slice(first, first + PAGE_LENGTH) };
}

/**
 * @param {Topic[]} topics
 * @param {Page} page
 * @param {Detail | undefined} detail
 */
export function drawPartitions(topics, { all, found, first, shown }, detail) {
  const isOfAll = !topicChooser.value && all.length > 0 && partitionsOf(detail).length === 0;
  const usual = isOfAll ? "of all topics" : "of this transaction";
  /** @param {string} name */
  const option = (name) => html("option", { value: name, "data-key": name }, shortened(name, 60) || usual);
  redraw(topicChooser, ...["", ...topics.map((it) => it.name).sort(inNaturalOrder)].map(option));
  byId("pager", HTMLElement).hidden = all.length <= PAGE_LENGTH;
  if (all.length <= PAGE_LENGTH) return;

  const statusOf = statusIn(detail);
  const counts = [...Map.groupBy(all, statusOf)].sort().map(([status, { length }]) => `${length} ${status}`);
  const whose = topicChooser.value ? ", as to this transaction" : "";
  redraw(
    byId("partition-counts", HTMLElement),
    counted(all.length, "partition"),
    detail && `${whose}: ${counts.join(", ")}`,
  );
  const range = shown.length > 0 ? `${first + 1}–${first + shown.length} of ${found.length}` : "none matches";
  redraw(byId("page-range", HTMLElement), range);
  setAvailable("page-back", first > 0);
  setAvailable("page-on", first + PAGE_LENGTH < found.length);
  const cells = (all.length > OVERVIEW_MAX ? [] : all).map((name, index) => {
    const facts = { title: `${name}: ${statusOf(name)}`, "data-status": statusOf(name), "data-index": index };
    return html("i", { ...facts, class: shown.includes(name) ? "shown" : "" });
  });
  redraw(byId("overview", HTMLElement), ...cells);
}

/** @param {() => void} onChange */
export function watchPartitions(onChange) {
  /** @param {number} index */
  function turnTo(index) {
    first = index;
    byId("strips", HTMLElement).scrollTop = 0;
    onChange();
  }
  topicChooser.addEventListener("change", () => turnTo(0));
  search.addEventListener("input", () => turnTo(0));
  byId("page-back", HTMLElement).addEventListener("click", () => turnTo(first - PAGE_LENGTH));
  byId("page-on", HTMLElement).addEventListener("click", () => turnTo(first + PAGE_LENGTH));
  byId("overview", HTMLElement).addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement && target.dataset.index)) return;
    search.value = "";
    turnTo(Number(target.dataset.index));
  });
}
