// Each partition as a strip of its last records, coloured by fate. Other producers' records stand apart.

import { byId, html, redraw, shortened, visible } from "./dom.js";

/** @import { Detail, LogRecord, Replicas, Strip, Transaction } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @typedef {Strip | Replicas | {partition: string, error: string}} Loaded */
/** @typedef {Omit<Strip, "partition">} Log */
/** @typedef {(record: LogRecord) => {name: string, isOther: boolean}} Author */

export const RECORDS_SHOWN = 40;
/** A longer name goes above its records. */
const BESIDE_MAX_LENGTH = 24;
/** Further back than this, the last stable offset may have scrolled out of sight, and is repeated at the end. */
const IN_SIGHT_RECORDS = 8;

/**
 * @param {Transaction[]} all
 * @param {Detail | undefined} detail
 * @returns {Author}
 */
export function authors(all, detail) {
  const ids = new Map(all.map((it) => [it.producer_id, it.transactional_id]));
  // An id gets a new producer id when its epochs run out.
  if (detail)
    for (const step of detail.timeline) if (step.state) ids.set(step.fields?.producer_id, detail.transactional_id);
  return ({ producer_id: producer }) => {
    const id = producer === null ? undefined : ids.get(producer);
    const name = id ?? (producer === null ? "no producer id" : `producer ${producer}`);
    return { name, isOther: detail !== undefined && id !== detail.transactional_id };
  };
}

/**
 * @param {LogRecord} record
 * @param {Log} strip
 * @param {Author} authorOf
 * @param {HTMLElement | false} byline
 */
export function cell(record, strip, authorOf, byline) {
  const isHeld = record.offset >= strip.last_stable_offset && ["plain", "committed"].includes(record.fate);
  const sign = { "commit-marker": "✓", "abort-marker": "✕" }[record.fate];
  const isBinary = /[\0\ufffd]/.test(record.value ?? "");
  const { name, isOther } = authorOf(record);
  const facts = [
    `offset ${record.offset}: ${record.fate}${isHeld ? ", held back by an earlier open transaction" : ""}`,
    `${isOther ? "from another producer:" : "from"} ${shortened(name, 80)}`,
    record.key !== null && `key ${record.key}`,
    record.value !== null && `value ${record.value}`,
  ];
  const title = facts.flatMap((fact) => (fact ? [visible(fact)] : [])).join("\n");
  const look = `record ${record.fate}${isHeld ? " unreadable" : ""}${isOther ? " other" : ""}`;
  return html(
    "span",
    { class: look, title, tabindex: -1, "data-key": record.offset },
    html("small", {}, String(record.offset)),
    html("b", {}, sign ?? (isBinary ? "⋯" : visible(record.value ?? ""))),
    byline,
  );
}

/**
 * Under each run of another producer's records, whose they are.
 * @param {LogRecord[]} records
 * @param {Author} authorOf
 * @returns {(index: number) => HTMLElement | false}
 */
const bylines = (records, authorOf) => (index) => {
  const { name, isOther } = authorOf(records[index]);
  /** @param {LogRecord | undefined} record */
  const isSame = (record) => record?.producer_id === records[index].producer_id;
  if (!isOther || isSame(records[index - 1])) return false;
  const byline = html("em", {}, shortened(name, 40));
  // It may run on below the shown transaction's records, which have none.
  const next = records.findIndex(
    (it, at) => at > index && authorOf(it).isOther && !(isSame(it) && isSame(records[at - 1])),
  );
  byline.style.setProperty("--run", String((next < 0 ? records.length : next) - index));
  return byline;
};

/**
 * A partition's name, and who holds it.
 * @param {string} partition
 * @param {Log | undefined} log
 * @param {string} own What the shown transaction does to the partition.
 * @param {Author} authorOf
 */
export function heading(partition, log, own, authorOf) {
  const oldestOpen = log?.records.find((it) => it.offset === log.last_stable_offset);
  const holder = oldestOpen && authorOf(oldestOpen);
  const isHeld = log && log.last_stable_offset < log.high_watermark;
  const isHeldByOther = isHeld && (holder ? holder.isOther || own === "free" : own !== "held");
  const tags = [
    ...(own === "free" && isHeldByOther ? [] : [[log ? own : "unavailable"]]),
    ...(isHeldByOther ? [["other", `held by ${shortened(holder?.name ?? "another", 24)}`]] : []),
  ];
  return html(
    "div",
    { class: "name" },
    html("b", {}, partition),
    ...tags.map(([status, text]) => html("span", { class: "tag", "data-status": status }, text ?? status)),
  );
}

/** @type {(partition: string, ...parts: Child[]) => HTMLElement} */
export const track = (partition, ...parts) =>
  html(
    "div",
    { class: "track", tabindex: 0, role: "group", "aria-label": partition, "data-cursor": "row" },
    html("div", {}, ...parts),
  );

/**
 * @param {Exclude<Loaded, Replicas>} strip
 * @param {string} own
 * @param {Author} authorOf
 */
export function stripRow(strip, own, authorOf) {
  /** @type {(...parts: Child[]) => HTMLElement} */
  const frame = (...parts) =>
    html(
      "div",
      { class: strip.partition.length > BESIDE_MAX_LENGTH ? "strip long" : "strip", "data-key": strip.partition },
      heading(strip.partition, "error" in strip ? undefined : strip, own, authorOf),
      track(strip.partition, ...parts),
    );
  if ("error" in strip) return frame(html("span", { class: "hint" }, visible(strip.error)));

  const { records, last_stable_offset: stable, high_watermark: end } = strip;
  const bylineAt = bylines(records, authorOf);
  const cells = records.map((record, index) => cell(record, strip, authorOf, bylineAt(index)));
  const readable = records.filter((it) => it.offset < stable).length;
  const isBefore = stable < (records[0]?.offset ?? stable);
  const isFar = isBefore || records.length - readable > IN_SIGHT_RECORDS;
  return frame(
    ...cells.slice(0, readable),
    !isBefore &&
      html("div", { class: "flag stable", "data-key": `stable ${stable}` }, html("span", {}, `last stable ${stable}`)),
    ...cells.slice(readable),
    html(
      "div",
      { class: "flag end", "data-key": "end" },
      isFar && html("small", {}, `◂ last stable ${stable}`),
      html("span", {}, `high watermark ${end}`),
    ),
  );
}

/** @param {HTMLElement[]} rows */
export function drawStrips(rows) {
  const isSearching = !byId("pager", HTMLElement).hidden;
  const hint = isSearching ? "No partition matches." : "The partitions that a transaction writes to appear here.";
  redraw(byId("strips", HTMLElement), ...rows, rows.length === 0 && html("p", { class: "hint" }, hint));
}
