/** By Kafka's names, such as `num.partitions`. */
export type Settings = Record<string, string | number | boolean>;

export interface Options {
  /** 1, 3, 5, 7 or 9. The default is 1. */
  nodes?: number;
  settings?: Settings;
  /** Each topic's count of partitions. */
  topics?: Record<string, number>;
}

/** One event of a transaction. `docs/inspecting.md` lists the kinds, and more fields. */
export interface Step {
  sequence: number;
  time_ms: number;
  kind: string;
  label: string;
  detail: string;
  state?: string | null;
  error?: string | null;
}

export type FaultPoint =
  "before-prepare" | "after-prepare" | "after-marker" | "before-complete" | "before-request" | "after-request";

export type FaultAction = "pause" | "delay" | "crash" | "error" | "disconnect";

export interface FaultOptions {
  transactionalId?: string;
  topic?: string;
  partition?: number;
  api?: string | number;
  code?: string | number;
  ms?: number;
  skip?: number;
  take?: number | "all";
}

/** A broker or a cluster. Nodes have the ids 1, 2 and so on, and a lone one need not be named. */
export interface Klamm {
  readonly bootstrapServers: string;
  /** The same as a list, as KafkaJS takes it. */
  readonly brokers: string[];
  /** Of the web page and the HTTP API. */
  readonly httpUrl: string;
  /** Ends it, and removes its data. The log can still be read. */
  stop(): Promise<void>;
  /** All that it has logged, which tells each step of each transaction. */
  log(): string;
  /** What has happened to a transactional id, in order, also before a kill. */
  story(transactionalId: string): Promise<Step[]>;
  createTopic(name: string, partitions?: number, settings?: Settings): Promise<void>;
  /** Gives the rule's id. */
  addFault(point: FaultPoint, action: FaultAction, options?: FaultOptions): Promise<number>;
  waitForFault(rule: number, options?: { times?: number; timeoutMs?: number }): Promise<void>;
  /** Lets what is paused go on, and keeps the rules. */
  releaseFaults(): Promise<void>;
  clearFaults(): Promise<void>;
  /** As by SIGKILL. */
  kill(node?: number): Promise<void>;
  /** Starts it on the same port and data, after a stop if it is up. */
  restart(node?: number): Promise<void>;
  /** As by SIGSTOP. */
  freeze(node?: number): Promise<void>;
  thaw(node?: number): Promise<void>;
  /** Silences the link between two nodes, or all links of one. */
  cut(...nodes: number[]): Promise<void>;
  delay(ms: number, ...nodes: number[]): Promise<void>;
  /** Ends those cuts and delays; with no node, all. */
  heal(...nodes: number[]): Promise<void>;
  /** Calls the HTTP API, and gives its JSON. */
  request(method: string, path: string, body?: unknown): Promise<any>;
  /** Runs the `klamm` command on it, as in `command("why", "orders")`, and gives what that prints. */
  command(...words: string[]): Promise<string>;
}

/** Resolves once it serves, on free ports and with no data. */
export function start(options?: Options): Promise<Klamm>;

/** The path of the `klamm` command for this platform. */
export function binary(): string;

/** A refusal or a failure, in the broker's own words. */
export class KlammError extends Error {}
