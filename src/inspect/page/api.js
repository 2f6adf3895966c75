// The HTTP API, with the fields that the page reads. `views.rs` defines them.

/**
 * @typedef {{rule: number, point: string, api: ?string, partition: ?string, transactional_id: ?string}} Pause
 * @typedef {{node: number, epoch: ?number}} Role
 * @typedef {{transactional_id: string, state: string, producer_id: ?number, producer_epoch: ?number,
 *   client: ?string, time_left_ms: ?number, active_at_ms: ?number, partitions: string[], paused: ?Pause,
 *   coordinator: ?Role}} Transaction
 * @typedef {{sequence: number, time_ms: number, transactional_id: string, kind: string, from: string[], to: string[],
 *   label: string, detail: string, duration_ms: ?number, error: ?string, result: ?string, previous_state: ?string,
 *   state: ?string, added: string[], request: ?string, fields: ?Record<string, any>, node?: number}} Step
 * @typedef {Transaction & {holds: string[], timeline: Step[]}} Detail
 * @typedef {{enabled: boolean, steps: Step[]}} Messages
 * @typedef {{offset: number, fate: string, producer_id: ?number, key: ?string, value: ?string,
 *   leader_epoch?: number}} LogRecord
 * @typedef {{partition: string, last_stable_offset: number, high_watermark: number, records: LogRecord[]}} Strip
 * @typedef {{id: number, rule: string, point: string, action: string, transactional_id: ?string, holds: Pause[],
 *   cleared_for: string[]}} Fault
 * @typedef {{from: string, to: string, causes: string[]}} Transition
 * @typedef {{states: string[], transitions: Transition[]}} Machine
 * @typedef {{name: string, partitions: number}} Topic
 * @typedef {{host: ?string, port: number, is_secured: boolean}} Bootstrap
 * @typedef {{faults_enabled: boolean, node_id: number, in_cluster: boolean, sequence: number,
 *   bootstrap: ?Bootstrap, topics: Topic[]}} Broker
 * @typedef {{id: number, status: ?string, address: ?string, rack: ?string, is_voter: boolean, leads: number,
 *   error: ?string}} ClusterNode
 * @typedef {{nodes: ClusterNode[], active_controller: ?Role}} Cluster
 * @typedef {{first_offset: number, last_offset: number, high_watermark: number, cause: string}} Dropped
 * @typedef {{node: number, error: ?string, leads_in_epoch: ?number, last_stable_offset: number,
 *   high_watermark: number, log_end_offset: number, records: LogRecord[], diverges_at: ?number,
 *   dropped: ?Dropped}} Replica
 * @typedef {{partition: string, leader: ?number, leader_epoch: number, isr: number[], min_isr: number,
 *   replicas: Replica[]}} Replicas
 * @typedef {{nodes: number[], state: string, delay_ms: number}} Link
 * @typedef {{nodes: {id: number, state: string, problem: ?string}[], links: Link[]}} Control
 * @typedef {{cluster: Cluster, partitions: Replicas[], control: ?Control}} Snapshot
 * @typedef {{first_offset: number, last_offset: number, detail: string}} SharedRecords
 * @typedef {{group: string, topic: string, partition: number, start_offset: number, is_full: boolean,
 *   records: SharedRecords[], left_out: number}} SharePartition
 * @typedef {Record<string, string | number>} Query
 */

const PATIENCE_MS = 20_000;

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   * @param {?string} token The one that was sent.
   */
  constructor(status, message, token) {
    super(message);
    this.status = status;
    this.token = token;
  }
}

export const keptToken = () => sessionStorage.getItem("token");

/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem("token", token);

/** @type {(method: string, path: string, query?: Query, body?: object) => Promise<any>} */
export async function call(method, path, query = {}, body = undefined) {
  const token = keptToken();
  // A header is a string of bytes.
  const bytes = token && String.fromCharCode(...new TextEncoder().encode(token));
  const headers = { "content-type": "application/json", ...(bytes && { authorization: `Bearer ${bytes}` }) };
  const search = new URLSearchParams(Object.entries(query).map(([name, value]) => [name, String(value)]));
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(`api/${path}?${search}`, { method, headers, signal, body: JSON.stringify(body) });
  if (!response.ok) throw new Refusal(response.status, (await response.json()).error, token);
  return response.json();
}
