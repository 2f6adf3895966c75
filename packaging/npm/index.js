"use strict";

const { KlammError, binary } = require("./binary.js");
const { Process } = require("./process.js");

/** @import * as Types from "./index.d.ts" */

/**
 * @param {string} flag
 * @param {Types.Settings} settings
 */
function flagsOf(flag, settings) {
  return Object.entries(settings).map(([key, value]) => `${flag}=${key}=${value}`);
}

/** @type {typeof Types.start} */
async function start({ nodes = 1, settings = {}, topics = {}, ...unknown } = {}) {
  for (const name of Object.keys(unknown)) {
    throw new KlammError(`start() has no option ${name}; it takes nodes, settings and topics`);
  }
  const created = Object.entries(topics).map(([name, partitions]) => `--topic=${name}:${partitions}`);
  const flags = [`--nodes=${nodes}`, ...flagsOf("--override", settings), ...created];
  const running = await Process.start(flags, String(settings["klamm.http.token"] ?? ""));

  /** @param {(string | number)[]} words */
  const order = async (...words) => void (await running.command(words.map(String)));
  /** @param {string} action */
  const onNode = (action) => {
    /** @param {number} [node] */
    return async (node) => {
      if (node === undefined && nodes > 1) {
        throw new KlammError(`${action}() needs the id of a node, from 1 to ${nodes}`);
      }
      await order("node", action, node ?? 1);
    };
  };
  return {
    bootstrapServers: running.bootstrapServers,
    brokers: running.bootstrapServers.split(","),
    httpUrl: `http://${running.http}`,
    stop: () => running.stop(),
    log: () => running.log(),
    story: async (id) => (await running.request("GET", `/api/transaction?${new URLSearchParams({ id })}`)).timeline,
    createTopic: (name, partitions = 1, own = {}) =>
      order("topic", "create", `--partitions=${partitions}`, ...flagsOf("--config", own), "--", name),
    addFault: async (point, action, { transactionalId, ...options } = {}) =>
      (await running.request("POST", "/api/faults", { point, action, transactional_id: transactionalId, ...options }))
        .id,
    waitForFault: (rule, { times = 1, timeoutMs = 30_000 } = {}) =>
      order("fault", "wait", rule, `--times=${times}`, `--timeout=${timeoutMs}ms`),
    releaseFaults: async () => void (await running.request("POST", "/api/faults/release")),
    clearFaults: async () => void (await running.request("DELETE", "/api/faults")),
    kill: onNode("kill"),
    restart: onNode("restart"),
    freeze: onNode("freeze"),
    thaw: onNode("thaw"),
    cut: (...ends) => order("link", "cut", ...ends),
    delay: (ms, ...ends) => order("link", "delay", ...ends, `${ms}ms`),
    heal: (...ends) => order("link", "heal", ...ends),
    request: (method, route, body) => running.request(method, route, body),
    command: (...words) => running.command(words),
  };
}

module.exports = { KlammError, binary, start };
