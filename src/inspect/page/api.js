// The HTTP API, with the fields that the page reads. `views.rs` defines them.

/**
 * @typedef {{rule: number, point: string, api: ?string, partition: ?string}} Pause
 * @typedef {{transactional_id: string, state: string, producer_id: number, producer_epoch: number,
 *   client: ?string, time_left_ms: ?number, active_at_ms: ?number, partitions: string[], paused: ?Pause}} Transaction
 * @typedef {{sequence: number, time_ms: number, kind: string, from: string[], to: string[], label: string,
 *   detail: string, duration_ms: ?number, error: ?string, result: ?string, previous_state: ?string,
 *   state: ?string, added: string[]}} Step
 * @typedef {Transaction & {holds: string[], timeline: Step[],
 *   epochs: {time_ms: number, cause: string, client: ?string}[]}} Detail
 * @typedef {{offset: number, fate: string, producer_id: ?number, key: ?string, value: ?string}} LogRecord
 * @typedef {{partition: string, last_stable_offset: number, high_watermark: number, records: LogRecord[]}} Strip
 * @typedef {{id: number, point: string, action: string, transactional_id: ?string, left: ?number}} Fault
 * @typedef {{from: string, to: string, causes: string[]}} Transition
 * @typedef {{states: string[], transitions: Transition[]}} Machine
 * @typedef {{faults_enabled: boolean, topics: {name: string, partitions: number}[]}} Broker
 * @typedef {Record<string, string | number>} Query
 */

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem("token", token);

/**
 * @param {string} path
 * @param {Query} query
 * @param {RequestInit} options
 */
async function send(path, query, options) {
  const token = sessionStorage.getItem("token");
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const search = new URLSearchParams(Object.entries(query).map(([name, value]) => [name, String(value)]));
  const response = await fetch(`api/${path}?${search}`, { ...options, headers });
  if (!response.ok) throw new Refusal(response.status, (await response.json()).error);
  return response;
}

/** @type {(method: string, path: string, query?: Query, body?: object) => Promise<any>} */
export const call = async (method, path, query = {}, body = undefined) =>
  (await send(path, query, { method, body: JSON.stringify(body) })).json();

/**
 * Calls `onNews` whenever something happens to a transactional id, until the stream ends.
 * `EventSource` would not do, since it cannot send the token.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {() => void} onNews
 */
export async function follow(id, signal, onNews) {
  const reader = (await send("events", { id }, { signal })).body?.getReader();
  while (reader && !(await reader.read()).done) onNews();
}
