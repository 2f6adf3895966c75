// A partition of a cluster: a row for each replica, with each offset in one column.

import { html, visible } from "./dom.js";
import { badge } from "./nodes.js";
import { RECORDS_SHOWN, cell, heading, track } from "./strips.js";

/** @import { Replica, Replicas } from "./api.js" */
/** @import { Author } from "./strips.js" */
/** @typedef {{first: number, end: number}} Columns */

const CELL_REM = { min: 2.9, max: 6.4, perCharacter: 0.52, frame: 0.8 };

/** @type {(first: number, last: number) => string} */
const span = (first, last) => (first === last ? `offset ${first}` : `offsets ${first}–${last}`);

/**
 * The leader's, or else the one that is furthest.
 * @param {Replicas} partition
 */
export function bestOf({ leader, replicas }) {
  const readable = replicas.filter((it) => !it.error).sort((a, b) => b.high_watermark - a.high_watermark);
  return readable.find((it) => it.node === leader) ?? readable.at(0);
}

/**
 * @param {Replica[]} replicas
 * @returns {Columns}
 */
function columnsOf(replicas) {
  const end = Math.max(0, ...replicas.map((it) => Math.max(it.log_end_offset, (it.dropped?.last_offset ?? -1) + 1)));
  const firsts = replicas.filter((it) => !it.error).map((it) => it.records[0]?.offset ?? it.log_end_offset);
  return { first: Math.max(Math.min(end, ...firsts), end - RECORDS_SHOWN), end };
}

/**
 * Each column fits the longest value that any replica has there, up to a limit.
 * @param {number[]} offsets
 * @param {Replica[]} replicas
 */
function widthsOf(offsets, replicas) {
  const byOffset = Map.groupBy(
    replicas.flatMap((it) => it.records),
    (it) => it.offset,
  );
  const widths = offsets.map((offset) => {
    const values = (byOffset.get(offset) ?? []).filter((it) => !it.fate.endsWith("marker"));
    return Math.max(0, ...values.map((it) => it.value?.length ?? 0)) * CELL_REM.perCharacter + CELL_REM.frame;
  });
  return (widths.length > 0 ? widths : [0])
    .map((it) => `clamp(${CELL_REM.min}rem, ${it}rem, ${CELL_REM.max}rem)`)
    .join(" ");
}

/**
 * @param {HTMLElement} element
 * @param {Columns} columns
 * @param {number} offset
 * @param {number} [last]
 */
function at(element, { first }, offset, last = offset) {
  element.style.setProperty("--at", String(Math.max(offset, first) - first + 2));
  element.style.setProperty("--span", String(Math.max(1, last - Math.max(offset, first) + 1)));
  return element;
}

/**
 * @param {Replica} replica
 * @param {Replicas} partition
 */
function roleOf({ node, leads_in_epoch: epoch }, { leader, isr }) {
  if (node === leader) return "leader";
  if (epoch !== null) return "deposed";
  return isr.includes(node) ? "in sync" : "out of sync";
}

/**
 * @param {Replica} replica
 * @param {Replicas} partition
 * @param {Columns} columns
 * @param {Author} authorOf
 */
function row(replica, partition, columns, authorOf) {
  const { node, error, high_watermark: committed, log_end_offset: end, diverges_at: diverges, dropped } = replica;
  const role = roleOf(replica, partition);
  const title = role === "deposed" ? `It still takes itself for the leader, in epoch ${replica.leads_in_epoch}` : "";
  const frame = html(
    "div",
    { class: "replica", "data-key": node, "data-node": node, "data-role": role },
    html("span", { class: "who", title }, badge(node), role),
  );
  if (error) {
    frame.append(html("span", { class: "absent", title: visible(error) }, visible(error.split(":")[0])));
    return frame;
  }
  const cells = replica.records
    .filter((it) => it.offset >= columns.first)
    .map((record) => {
      const element = cell(record, replica, authorOf, false);
      const isDoomed = diverges !== null && record.offset >= diverges;
      element.classList.toggle("uncommitted", record.offset >= committed);
      element.classList.toggle("doomed", isDoomed);
      element.title += `\nwritten in leader epoch ${record.leader_epoch}, here on node ${node}`;
      if (isDoomed) element.title += "\nthe leader does not have it, so it will be dropped";
      else if (record.offset >= committed) element.title += "\nabove the high watermark, so no consumer gets it yet";
      return at(element, columns, record.offset);
    });
  const remark = html(
    "span",
    { class: "remark" },
    html("span", { class: "watermark" }, `${committed < columns.first ? "◂ " : ""}high watermark ${committed}`),
    diverges !== null && html("b", {}, `will drop ${span(diverges, end - 1)}`),
  );
  frame.append(...cells, at(remark, columns, columns.end));
  if (committed >= columns.first) frame.append(at(html("i", { class: "bar-at" }), columns, committed));
  if (dropped && dropped.last_offset >= columns.first) {
    const { first_offset: first, last_offset: last } = dropped;
    // The leader's records may stand there by now.
    const which = `${end > first ? "the old " : ""}${span(first, last)}`;
    const text = `dropped ${which}${first < dropped.high_watermark ? ", though committed" : ""}`;
    const tail = html("span", { class: "dropped", title: visible(dropped.cause) }, html("span", {}, text));
    frame.append(at(tail, columns, first, last));
  }
  return frame;
}

/**
 * @param {Replicas} partition
 * @param {string} own What the shown transaction does to it.
 * @param {Author} authorOf
 */
export function replicaRows(partition, own, authorOf) {
  const { partition: name, leader, leader_epoch: epoch, isr, min_isr: min, replicas } = partition;
  const [best, columns] = [bestOf(partition), columnsOf(replicas)];
  const title = heading(name, best, own, authorOf);
  title.append(
    leader === null
      ? html("span", { class: "tag leader", "data-health": "down" }, "no leader")
      : html("span", { class: "leader" }, `node ${leader} leads in epoch ${epoch}`),
    html(
      "span",
      isr.length < min ? { class: "tag isr", "data-health": "down" } : { class: "isr" },
      `ISR ${isr.toSorted((a, b) => a - b).join(", ") || "empty"}${isr.length < min ? `: below the minimum of ${min}` : ""}`,
    ),
    best ? html("span", { class: "stable" }, `last stable ${best.last_stable_offset}`) : "",
  );
  const offsets = Array.from({ length: columns.end - columns.first }, (_, index) => columns.first + index);
  const digits = (/** @type {number} */ offset) => (offset < 100_000 ? `${offset}` : `…${`${offset}`.slice(-4)}`);
  const ruler = offsets.map((it) => at(html("small", { "data-key": it }, digits(it)), columns, it));
  const rows = replicas.map((it) => row(it, partition, columns, authorOf));
  const grid = track(name, html("div", { class: "ruler" }, html("span", { class: "who" }), ...ruler), ...rows);
  grid.style.setProperty("--widths", widthsOf(offsets, replicas));
  return html("div", { class: "strip replicated", "data-key": name }, title, grid);
}
