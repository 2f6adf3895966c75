// Each partition as a strip of its last records, coloured by fate.

import { Refusal, call } from "./api.js";
import { byId, html, inPartitionOrder, redraw, shortName, visible } from "./dom.js";

/** @import { Broker, Detail, LogRecord, Strip } from "./api.js" */
/** @typedef {Strip | {partition: string, error: string}} Loaded */

const STRIPS_MAX = 8;
/** As `diagrams.css` has them: a record, and what a strip needs besides its records. */
const RECORD_REM = 2.85;
const MARGINS_REM = 17.5;

/**
 * The partitions of a topic, or else those of the id's last transaction that had any.
 * @param {Broker} broker
 * @param {string} topic
 * @param {Detail | undefined} detail
 */
export function partitionsToShow(broker, topic, detail) {
  const count = broker.topics.find((it) => it.name === topic)?.partitions;
  if (count) return Array.from({ length: count }, (_, index) => `${topic}-${index}`);
  if (!detail) return [];
  const start = detail.timeline.findLastIndex((step) => step.state === "Ongoing" && step.previous_state !== "Ongoing");
  const added = detail.timeline.slice(Math.max(start, 0)).flatMap((step) => step.added);
  return [...new Set([...detail.partitions, ...added])].sort(inPartitionOrder);
}

/**
 * @param {string[]} partitions
 * @returns {Promise<Loaded[]>}
 */
export function loadStrips(partitions) {
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const count = Math.max(3, Math.floor((byId("strips", HTMLElement).clientWidth / rem - MARGINS_REM) / RECORD_REM));
  /** @param {string} name */
  async function load(name) {
    const dash = name.lastIndexOf("-");
    try {
      return await call("GET", "records", { topic: name.slice(0, dash), partition: name.slice(dash + 1), count });
    } catch (error) {
      if (error instanceof Refusal) return { partition: name, error: error.message };
      throw error;
    }
  }
  return Promise.all(partitions.slice(0, STRIPS_MAX).map(load));
}

/**
 * @param {LogRecord} record
 * @param {Strip} strip
 */
function cell(record, strip) {
  const isHeld = record.offset >= strip.last_stable_offset && ["plain", "committed"].includes(record.fate);
  const sign = { "commit-marker": "✓", "abort-marker": "✕" }[record.fate];
  const isBinary = /[\0\ufffd]/.test(record.value ?? "");
  const facts = [
    `offset ${record.offset}: ${record.fate}${isHeld ? ", held back by an earlier open transaction" : ""}`,
    record.producer_id !== null && `producer ${record.producer_id}`,
    record.key !== null && `key ${record.key}`,
    record.value !== null && `value ${record.value}`,
  ];
  const title = facts.flatMap((fact) => (fact ? [visible(fact)] : [])).join("\n");
  return html(
    "span",
    { class: `record ${record.fate}${isHeld ? " unreadable" : ""}`, title },
    html("small", {}, String(record.offset)),
    html("b", {}, sign ?? (isBinary ? "⋯" : visible(record.value ?? ""))),
  );
}

/**
 * @param {Loaded} strip
 * @param {string[]} released The partitions in which the ending transaction is over.
 */
function row(strip, released) {
  /** @type {(status: string, ...track: HTMLElement[]) => HTMLElement} */
  const frame = (status, ...track) =>
    html(
      "div",
      { class: "strip", "data-partition": strip.partition, "data-status": status },
      html(
        "div",
        { class: "name" },
        html("b", { title: strip.partition }, shortName(strip.partition)),
        html("span", {}, status),
      ),
      html("div", { class: "track" }, ...track),
    );
  if ("error" in strip) return frame("unavailable", html("span", { class: "hint" }, visible(strip.error)));

  const { records, last_stable_offset: stable, high_watermark: end } = strip;
  const isOutOfSight = stable < (records[0]?.offset ?? stable);
  const stableFlag = html("span", {}, `${isOutOfSight ? "◂ " : ""}last stable ${stable}`);
  return frame(
    stable < end ? "held" : released.includes(strip.partition) ? "released" : "free",
    ...records.filter((it) => it.offset < stable).map((it) => cell(it, strip)),
    html("span", { class: "flag stable" }, stableFlag),
    ...records.filter((it) => it.offset >= stable).map((it) => cell(it, strip)),
    html("span", { class: "flag end" }, html("span", {}, `high watermark ${end}`)),
  );
}

/**
 * @param {Loaded[]} strips
 * @param {number} total How many partitions there are to show.
 * @param {Detail | undefined} detail
 */
export function drawStrips(strips, total, detail) {
  const isEnding = detail?.state.startsWith("Prepare");
  const released = detail && isEnding ? detail.partitions.filter((it) => !detail.holds.includes(it)) : [];
  redraw(byId("strips", HTMLElement), [strips, total, released], () => {
    const rows = strips.map((strip) => row(strip, released));
    const hint =
      total === 0 ? "The partitions that a transaction writes to appear here." : `and ${total - rows.length} more`;
    return total === 0 || total > rows.length ? [...rows, html("p", { class: "hint" }, hint)] : rows;
  });
}
