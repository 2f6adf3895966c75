// Works out how a cluster stood at any step of a saved run, by winding the next snapshot back.

import { withFates } from "./history.js";

/** @import { Replica, Replicas, Snapshot, Step } from "./api.js" */
/** @import { Run } from "./history.js" */

/** Of a tail that was dropped before any snapshot had it, this many are drawn without their values. */
const BLANKS_MAX = 50;

/**
 * @param {Run} run
 * @param {number} done How many of its steps have happened.
 */
function around({ snapshots }, done) {
  const next = snapshots.find(([at]) => at >= done) ?? snapshots[snapshots.length - 1];
  return { next, previous: snapshots.findLast(([at]) => at <= done) };
}

/**
 * The last snapshot holds until something is done to a node or a link.
 * @param {Run} run
 * @param {number} done
 */
export function nodesAt(run, done) {
  const { next, previous } = around(run, done);
  const isOutdated = run.steps.slice(previous?.[0], done).some((step) => step.kind === "control");
  return !previous || isOutdated ? next : previous;
}

/**
 * @param {Replica} replica
 * @param {number} offset
 */
function cutAt(replica, offset) {
  replica.records = replica.records.filter((it) => it.offset < offset);
  replica.log_end_offset = Math.min(replica.log_end_offset, offset);
  replica.high_watermark = Math.min(replica.high_watermark, offset);
  if ((replica.diverges_at ?? 0) >= offset) replica.diverges_at = null;
}

/**
 * A follower's copy of a record comes and goes with the leader's.
 * @param {Replicas} it
 * @param {Step} step
 * @param {Replicas | undefined} earlier
 */
function undo(it, { kind, node, fields }, earlier) {
  const { first_offset: first, last_offset: last, leader_epoch: epoch } = fields ?? {};
  if (kind === "append" || kind === "marker") {
    for (const replica of it.replicas) {
      if (replica.records.some((record) => record.offset >= first && record.leader_epoch === epoch))
        cutAt(replica, first);
    }
  }
  if (kind === "leader" || kind === "isr") it.isr = fields?.previous_isr;
  if (kind === "leader") {
    Object.assign(it, { leader: fields?.previous_leader, leader_epoch: epoch - 1 });
    for (const replica of it.replicas) Object.assign(replica, { leads_in_epoch: null, diverges_at: null });
  }
  const replica = it.replicas.find((replica) => replica.node === node);
  if (kind === "truncation" && replica) {
    cutAt(replica, first);
    const known = earlier?.replicas.find((replica) => replica.node === node)?.records ?? [];
    for (let offset = Math.max(first, last - BLANKS_MAX); offset <= last; offset++) {
      const blank = { offset, fate: "plain", producer_id: null, key: null, value: null, leader_epoch: epoch - 1 };
      replica.records.push(known.find((record) => record.offset === offset) ?? blank);
    }
    const ends = { log_end_offset: last + 1, high_watermark: fields?.high_watermark };
    Object.assign(replica, ends, { diverges_at: first, dropped: null });
  }
}

/**
 * @param {Run} run
 * @param {number} done
 * @param {string} name
 * @returns {Replicas | undefined}
 */
export function replicasAt(run, done, name) {
  const { next } = around(run, done);
  /** @param {[number, Snapshot]} snapshot */
  const partitionIn = ([, { partitions }]) => partitions.find((it) => it.partition === name);
  const it = structuredClone(partitionIn(next));
  if (!it) return undefined;
  // Each replica as it was last read.
  const past = run.snapshots.filter(([at]) => at <= done).flatMap((snapshot) => partitionIn(snapshot)?.replicas ?? []);
  const read = it.replicas.flatMap(({ node }) => past.findLast((old) => old.node === node && !old.error) ?? []);
  const undone = run.steps.slice(done, next[0]).filter((step) => step.fields?.partition === name);
  for (const step of undone.toReversed()) undo(it, step, { ...it, replicas: read });
  const { nodes } = nodesAt(run, done)[1].cluster;
  it.replicas = it.replicas.map((replica) => {
    const error = nodes.find((node) => node.id === replica.node)?.error;
    if (error) return { ...replica, error: replica.error ?? `it cannot be reached: ${error}` };
    if (replica.error) return read.find((old) => old.node === replica.node) ?? replica;
    if (undone.length === 0) return replica;
    const records = withFates(replica.records);
    const open = records.find((record) => record.fate === "open")?.offset ?? Infinity;
    return { ...replica, records, last_stable_offset: Math.min(open, replica.high_watermark) };
  });
  return it;
}
