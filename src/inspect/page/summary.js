// Says in words where the chosen transaction stands, why it was aborted, and what a crash would do to it there.

import { counted, duration, html, visible } from "./dom.js";

/** @import { Detail, Step } from "./api.js" */

/** @type {Record<string, string>} */
const STORIES = {
  Empty: "The producer has its id and epoch. Its first write opens a transaction.",
  Ongoing: "Open. In each partition, read_committed consumers stop at its first record.",
  CompleteCommit:
    "Committed. Every partition has its marker, so read_committed consumers get the records when they reach them.",
  CompleteAbort: "The records stay in the log, and read_committed consumers skip them.",
  Dead: "The id was unused for transactional.id.expiration.ms, and is forgotten.",
  Unknown: "Only its coordinator knows its state, and that cannot be reached.",
};

/** @param {Detail} detail */
function story({ state, paused, partitions, holds, producer_id: producer, coordinator, timeline }) {
  const newest = timeline.findLast((step) => step.kind !== "say" && step.kind !== "note");
  if (newest?.kind === "crash") return "The broker is gone. Only what is in its logs is left.";
  if (paused?.point === "before-prepare") {
    return "The transaction is to end, but no decision is logged yet. After a crash here it would still be open.";
  }
  if (producer === null && state === "Empty") return "The coordinator has not given this id a producer id yet.";
  if (state in STORIES) return STORIES[state];
  const [done, total] = [partitions.length - holds.length, partitions.length];
  const progress = ` and ${done} of ${counted(total, "partition")} ${done === 1 || total === 1 ? "is" : "are"} released`;
  const inCluster = timeline.some((step) => step.node !== undefined);
  const future = !inCluster
    ? "After a crash here, the restart would finish it."
    : coordinator
      ? `If node ${coordinator.node} died here, the next coordinator would finish it.`
      : "The next coordinator will finish it.";
  const outcome = state === "PrepareCommit" ? "commit" : "abort";
  return `The ${outcome} is decided${total > 0 ? progress : ""}. ${future}`;
}

/** @param {Step | undefined} abort The change to PrepareAbort, if the timeline still has it. */
function causeOf(abort) {
  const { cause, client, timeout_ms: timeout } = abort?.fields ?? {};
  /** @type {Record<string, string>} */
  const causes = {
    EndTxn: "its producer asked for that with EndTxn.",
    fenced: `it was fenced. ${client ? `The client ${client}` : "A new producer"} claimed the id while it was open.`,
    timeout: `it timed out after ${duration(timeout ?? 0)} (transaction.timeout.ms), and its producer is fenced.`,
    operator: "an operator ran klamm txn abort, and its producer is fenced.",
  };
  const isLost = abort?.kind === "replayed";
  return (
    causes[cause] ??
    (isLost
      ? `${abort.node === undefined ? "the broker has restarted" : "its coordinator has changed"} since, and its log does not say who asked.`
      : "the timeline no longer says why.")
  );
}

/**
 * What has gone wrong lately: an abort, a fenced producer, a refusal.
 * @param {Detail} detail
 */
function troubles({ state, timeline }) {
  const changes = timeline.filter((step) => step.state);
  const decision = changes.findLast((step) => step.state?.startsWith("Prepare"));
  const abort = decision?.state === "PrepareAbort" ? decision : undefined;
  const [before, newest] = [changes.at(-2)?.fields, changes.at(-1)?.fields];
  const isTakenOver = state === "Empty" && before && newest?.producer_epoch > before.producer_epoch;
  const hasEnded =
    state.endsWith("Abort") || (abort?.fields?.cause === "fenced" && changes.at(-3) === abort && state === "Empty");
  // A refusal is news until a transaction opens or commits. CONCURRENT_TRANSACTIONS only means "ask again".
  const since = timeline.findLastIndex(
    (it) => it.state === "CompleteCommit" || (it.state === "Ongoing" && it.previous_state !== "Ongoing"),
  );
  const refusal = timeline
    .slice(since + 1)
    .findLast((step) => step.kind === "refusal" && step.error !== "CONCURRENT_TRANSACTIONS");
  const claimant = newest?.client ? `the client ${newest.client}` : "a new producer";
  return [
    hasEnded && ["Aborted", causeOf(abort)],
    !hasEnded &&
      isTakenOver && ["Fenced", `${claimant} claimed the id, so epochs before ${newest?.producer_epoch} are refused.`],
    !hasEnded && abort && ["The transaction before was aborted", causeOf(abort)],
    refusal && [`Refused with ${refusal.error}`, refusal.detail],
  ].flatMap((it) => (it ? [html("p", { class: "cause" }, html("b", {}, `${it[0]}: `), visible(it[1]))] : []));
}

/** @param {Detail} detail */
export function portrait(detail) {
  const { paused, coordinator, time_left_ms: left } = detail;
  const isOrphan =
    !coordinator && detail.timeline.some((step) => /transition|takeover/.test(step.kind) && step.node !== undefined);
  const place = paused?.partition ?? paused?.api;
  const facts = [
    ["coordinator", isOrphan ? "none answers" : coordinator && `node ${coordinator.node}`],
    ["producer", detail.producer_id !== -1 && detail.producer_id?.toString()],
    ["epoch", detail.producer_id !== -1 && detail.producer_epoch?.toString()],
    ["times out in", left !== null && duration(Math.ceil(left / 1000) * 1000)],
    ["client", detail.client && visible(detail.client)],
  ];
  return [
    html(
      "div",
      { class: "headline" },
      html("b", { class: detail.transactional_id.length > 50 ? "id long" : "id" }, visible(detail.transactional_id)),
      html("span", { class: "pill", "data-state": detail.state }, detail.state),
      detail.timeline.at(-1)?.kind === "replayed" &&
        html("span", { class: "hint" }, "as read from __transaction_state"),
      paused && html("span", { class: "pill paused" }, `paused at ${paused.point}${place ? ` of ${place}` : ""}`),
      html(
        "dl",
        {},
        ...facts.map(([name, value]) => value && html("div", {}, html("dt", {}, name), html("dd", {}, value))),
      ),
    ),
    html("div", { "aria-live": "polite" }, ...troubles(detail), html("p", {}, story(detail))),
  ];
}
