// Says in words where the chosen transaction stands, and what a crash would do to it there.

import { byId, duration, html, redraw, visible } from "./dom.js";

/** @import { Detail } from "./api.js" */

/** @type {Record<string, string>} */
const IDLE = {
  Empty: "The producer has its id and epoch. Its first write opens a transaction.",
  CompleteCommit:
    "Committed. Every partition has its marker, so read_committed consumers get the records when they reach them.",
  CompleteAbort: "Aborted. The records stay in the log, and read_committed consumers skip them.",
};

/** @param {Detail} detail */
function story({ state, paused, partitions, holds }) {
  if (paused?.point === "before-prepare") {
    return "The transaction is to end, but no decision is logged yet. After a crash here it would still be open.";
  }
  if (state === "Ongoing") return "Open. In each partition, read_committed consumers stop at its first record.";
  if (state in IDLE) return IDLE[state];
  const outcome = state === "PrepareCommit" ? "commit" : "abort";
  const done = partitions.length - holds.length;
  const progress = `${done} of ${partitions.length} partitions ${done === 1 ? "is" : "are"} released`;
  return `The ${outcome} is decided and ${progress}. After a crash here, the restart would finish it.`;
}

/** @param {Detail} detail */
function portrait(detail) {
  const { paused, time_left_ms: left } = detail;
  const place = paused?.partition ?? paused?.api;
  const change = detail.epochs.at(-1);
  const facts = [
    ["producer", String(detail.producer_id)],
    ["epoch", String(detail.producer_epoch), change && visible(change.cause)],
    ["times out in", left !== null && duration(Math.ceil(left / 1000) * 1000)],
    ["client", detail.client && visible(detail.client)],
  ];
  return [
    html(
      "div",
      { class: "headline" },
      html("b", { class: "id" }, visible(detail.transactional_id)),
      html("span", { class: "pill", "data-state": detail.state }, detail.state),
      paused && html("span", { class: "pill paused" }, `paused at ${paused.point}${place ? ` of ${place}` : ""}`),
    ),
    html("p", {}, story(detail)),
    html(
      "dl",
      {},
      ...facts.map(
        ([name, value, hint]) =>
          value && html("div", { title: hint || "" }, html("dt", {}, name), html("dd", {}, value)),
      ),
    ),
  ];
}

const welcome = () => [
  html("div", { class: "headline" }, html("b", {}, "No transactions yet")),
  html(
    "p",
    {},
    "Start a producer that has a ",
    html("code", {}, "transactional.id"),
    ", or run ",
    html("code", {}, "klamm experiment --bootstrap HOST:PORT"),
    ", and watch it here.",
  ),
];

/** @param {Detail | undefined} detail */
export function drawSummary(detail) {
  const parts = detail ? portrait(detail) : welcome();
  const text = parts.map((part) => part.textContent);
  redraw(byId("summary", HTMLElement), text, () => parts);
}
