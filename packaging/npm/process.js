// Starts `klamm cluster`, and reaches it through its HTTP listener.
"use strict";

const { execFile, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { KlammError, binary } = require("./binary.js");

const PATIENCE_MS = 60_000;

/** Without the variables that were meant for another broker. */
function environment() {
  return Object.fromEntries(Object.entries(process.env).filter(([key]) => !/^(KAFKA_|KLAMM_|CLUSTER_ID)/.test(key)));
}

class Process {
  bootstrapServers = "";
  http = "";
  #token;
  #log;
  #child;
  #ended;
  /** @type {string | undefined} */
  #lastLog;

  /**
   * Its input is a pipe, and it ends when that closes, however this process ends.
   * @param {string} command
   * @param {string[]} flags
   * @param {string} token
   * @param {string} logPath
   */
  constructor(command, flags, token, logPath) {
    this.#token = token;
    this.#log = fs.openSync(logPath, "a+");
    this.#child = spawn(command, ["cluster", "--ephemeral", "--port=0", "--until-stdin-closes", ...flags], {
      stdio: ["pipe", this.#log, this.#log],
      env: environment(),
      // Ctrl-C reaches only the test, which may still want the story.
      detached: true,
    });
    this.#ended = once(this.#child, "exit").catch((error) => fs.writeSync(this.#log, error.message));
    // A test that forgets to stop it can still end.
    this.#child.unref();
  }

  /**
   * @param {string[]} flags
   * @param {string} token
   */
  static async start(flags, token) {
    const command = binary();
    const directory = fs.mkdtempSync(path.join(os.tmpdir(), "klamm-ready-"));
    const ready = path.join(directory, "ready");
    try {
      const started = new Process(command, [`--ready-file=${ready}`, ...flags], token, path.join(directory, "log"));
      await started.#awaitFile(ready);
      const lines = fs.readFileSync(ready, "utf8").trim().split("\n");
      const addresses = lines.map((line) => line.split("://"));
      const listeners = addresses.filter(([scheme]) => scheme !== "http");
      started.bootstrapServers = listeners.map(([, address]) => address).join(",");
      started.http = addresses.find(([scheme]) => scheme === "http")?.[1] ?? "";
      return started;
    } finally {
      fs.rmSync(directory, { recursive: true });
    }
  }

  /** @param {string} ready */
  async #awaitFile(ready) {
    const deadline = performance.now() + PATIENCE_MS;
    while (!fs.existsSync(ready)) {
      const hasEnded = await Promise.race([this.#ended.then(() => true), sleep(1, false)]);
      if (hasEnded || performance.now() > deadline) {
        await this.stop();
        throw new KlammError((hasEnded ? "" : `klamm was not ready within ${PATIENCE_MS} ms:\n`) + this.log().trim());
      }
    }
  }

  log() {
    if (this.#lastLog !== undefined) {
      return this.#lastLog;
    }
    const bytes = Buffer.alloc(fs.fstatSync(this.#log).size);
    return bytes.toString("utf8", 0, fs.readSync(this.#log, bytes, 0, bytes.length, 0));
  }

  async stop() {
    this.#child.ref();
    this.#child.stdin?.destroy();
    const limit = setTimeout(() => this.#child.kill("SIGKILL"), PATIENCE_MS);
    await this.#ended;
    clearTimeout(limit);
    if (this.#lastLog === undefined) {
      this.#lastLog = this.log();
      fs.closeSync(this.#log);
    }
  }

  /**
   * @param {string} method
   * @param {string} route
   * @param {unknown} [body]
   * @returns {Promise<any>}
   */
  async request(method, route, body) {
    const reply = await fetch(`http://${this.#httpAddress()}${route}`, {
      method,
      headers: { "Content-Type": "application/json", ...(this.#token && { Authorization: `Bearer ${this.#token}` }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const answer = /** @type {any} */ (await reply.json());
    if (!reply.ok) {
      throw new KlammError(answer.error);
    }
    return answer;
  }

  /**
   * @param {string[]} words
   * @returns {Promise<string>}
   */
  async command(words) {
    const targets = { KLAMM_BOOTSTRAP: this.bootstrapServers, KLAMM_HTTP: this.#httpAddress() };
    const env = { ...environment(), ...targets, ...(this.#token && { KLAMM_HTTP_TOKEN: this.#token }) };
    return new Promise((resolve, reject) => {
      const child = execFile(binary(), words, { env, maxBuffer: Infinity }, (error, output, complaint) =>
        error ? reject(new KlammError(complaint.trim() || output.trim() || error.message)) : resolve(output),
      );
      child.stdin?.end();
    });
  }

  #httpAddress() {
    if (this.#lastLog !== undefined) {
      throw new KlammError("this broker has been stopped");
    }
    if (!this.http) {
      throw new KlammError("this needs the HTTP listener, which klamm.http.listener has turned off");
    }
    return this.http;
  }
}

module.exports = { Process };
