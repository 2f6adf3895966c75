// Works out from a saved run how things stood after any of its steps.

/** @import { Detail, LogRecord, Snapshot, Step, Strip, Topic } from "./api.js" */

/**
 * As `recording.rs` writes it.
 * @typedef {object} Run
 * @property {string} title
 * @property {Step[]} steps
 * @property {{at: number, kind: string, text: string}[]} captions
 * @property {Record<string, {last_stable_offset: number, by_offset: Record<number, LogRecord>}>} partitions
 * @property {[number, Snapshot][]} snapshots How a cluster stood after so many steps.
 */

/**
 * A partition over the whole run.
 * @typedef {object} Log
 * @property {LogRecord[]} records
 * @property {Step[]} writes The appends and markers.
 * @property {number} stable The last stable offset at the end.
 */

/** Of a batch whose records were not saved, this many are drawn without their values. */
const BLANKS_MAX = 50;

/** @type {Omit<Step, "kind" | "label">} */
const CAPTION = {
  ...{ sequence: 0, time_ms: 0, transactional_id: "", from: [], to: [], added: [], detail: "", duration_ms: null },
  ...{ error: null, result: null, previous_state: null, state: null, request: null, fields: null },
};

/** @param {Step} step */
export const isCaption = (step) => step.from.length === 0;

/**
 * What happens to a replica belongs to no one transaction, and neither does a caption.
 * @param {Step} step
 */
export const isShared = (step) => isCaption(step) || step.transactional_id === "";

/** @param {Step} step */
export const isMessage = (step) => step.kind === "message" || step.kind === "answer";

/**
 * The steps with the captions among them, numbered afresh, since a restarted broker counts from the start.
 * @param {Run} run
 * @returns {Step[]}
 */
export function stepsOf({ steps, captions }) {
  const byPlace = Map.groupBy(captions, (it) => it.at);
  /** @param {number} at */
  const before = (at) => (byPlace.get(at) ?? []).map(({ kind, text }) => ({ ...CAPTION, kind, label: text }));
  const all = [...steps.flatMap((step, at) => [...before(at), step]), ...before(steps.length)];
  return all.map((step, sequence) => ({ ...step, sequence }));
}

/**
 * @param {Run} run
 * @param {Step[]} steps
 * @returns {Map<string, Log>}
 */
export function logsOf(run, steps) {
  const writing = steps.filter((step) => step.kind === "append" || step.kind === "marker");
  const writesTo = Map.groupBy(writing, (step) => String(step.fields?.partition));
  /** @param {string} name */
  function log(name) {
    const [saved, writes] = [run.partitions[name], writesTo.get(name) ?? []];
    const records = new Map(Object.values(saved?.by_offset ?? {}).map((it) => [it.offset, it]));
    for (const { fields, result } of writes) {
      const { first_offset: first, last_offset: last, producer_id } = fields ?? {};
      const fate = result ? `${result.toLowerCase()}-marker` : "open";
      const tail = Array.from({ length: Math.min(last - first, BLANKS_MAX) }, (_, back) => last - back);
      for (const offset of [first, ...tail].filter((offset) => !records.has(offset))) {
        records.set(offset, { offset, fate, producer_id, key: null, value: null });
      }
    }
    const sorted = [...records.values()].sort((a, b) => a.offset - b.offset);
    return { records: sorted, writes, stable: saved?.last_stable_offset ?? Infinity };
  }
  return new Map([...Object.keys(run.partitions), ...writesTo.keys()].map((name) => [name, log(name)]));
}

/**
 * @param {Map<string, Log>} logs
 * @returns {Topic[]}
 */
export function topicsOf(logs) {
  const byTopic = Map.groupBy(logs.keys(), (name) => name.replace(/-\d+$/, ""));
  return [...byTopic].map(([name, all]) => ({
    name,
    partitions: 1 + Math.max(...all.map((it) => Number(it.slice(name.length + 1)))),
  }));
}

/**
 * A transaction's record is open until the next marker of its producer.
 * @param {LogRecord[]} records
 */
export function withFates(records) {
  /** @type {Map<?number, string>} */
  const outcomes = new Map();
  const newestFirst = records.toReversed().map((it) => {
    if (it.fate.endsWith("marker")) outcomes.set(it.producer_id, it.fate === "abort-marker" ? "aborted" : "committed");
    return it.fate === "plain" || it.fate.endsWith("marker")
      ? it
      : { ...it, fate: outcomes.get(it.producer_id) ?? "open" };
  });
  return newestFirst.reverse();
}

/**
 * @param {string} partition
 * @param {Log} log
 * @param {number} now The sequence of the last step that has happened.
 * @returns {Strip}
 */
export function stripAt(partition, { records: all, writes, stable }, now) {
  const done = writes.filter((step) => step.sequence <= now);
  const start = writes[0]?.fields?.first_offset ?? (all.at(-1)?.offset ?? -1) + 1;
  const end = done.reduce((end, step) => Math.max(end, step.fields?.last_offset + 1), start);
  const records = withFates(all.filter((it) => it.offset < end));
  // It only ever rises, so a later one shows a transaction that began before the saved records.
  const later = writes.find((step) => step.result && step.fields?.last_offset >= end - 1)?.fields?.last_stable_offset;
  const oldestOpen = records.find((it) => it.fate === "open")?.offset ?? end;
  const last_stable_offset = Math.min(oldestOpen, later ?? (done.at(-1)?.result ? Infinity : stable));
  return { partition, last_stable_offset, high_watermark: end, records };
}

/**
 * @param {Detail} it
 * @param {Step} step
 */
function apply(it, { kind, state, previous_state: previous, added, fields, node }) {
  if (node !== undefined && (kind === "transition" || kind === "takeover")) it.coordinator = { node, epoch: null };
  if (state) {
    const goesOn = previous === "Ongoing" || state.startsWith("Prepare");
    it.partitions = goesOn ? [...it.partitions, ...added] : added;
    Object.assign(it, { state, producer_id: fields?.producer_id, producer_epoch: fields?.producer_epoch });
    it.client = fields?.client ?? it.client;
  }
  if (kind === "fault" && fields?.action === "pause") {
    const { rule, point, partition } = fields;
    it.paused = { rule, point, partition, api: null, transactional_id: it.transactional_id };
  }
  if (kind === "release" || kind === "crash" || kind === "takeover") it.paused = null;
}

/**
 * Every id that has appeared by `now`, the newest first. Their `holds` are left empty.
 * @param {Step[]} steps
 * @param {number} now
 * @returns {Detail[]}
 */
export function transactionsAt(steps, now) {
  const past = steps.slice(0, now + 1);
  const captions = past.filter(isShared);
  const byId = Map.groupBy(
    past.filter((step) => !isShared(step)),
    (step) => step.transactional_id,
  );
  const all = [...byId].map(([id, own]) => {
    const first = steps.find((step) => step.transactional_id === id && step.state);
    const timeline = [...own, ...captions.filter((it) => it.sequence > own[0].sequence)];
    /** @type {Detail} */
    const it = {
      ...{ transactional_id: id, state: first?.previous_state ?? "Empty", producer_id: null, producer_epoch: null },
      ...{ client: null, time_left_ms: null, paused: null, coordinator: null, partitions: [], holds: [] },
      active_at_ms: own[own.length - 1].sequence,
      timeline: timeline.sort((a, b) => a.sequence - b.sequence),
    };
    for (const step of timeline) apply(it, step);
    return { ...it, partitions: [...new Set(it.partitions)] };
  });
  return all.sort((a, b) => Number(b.active_at_ms) - Number(a.active_at_ms));
}
