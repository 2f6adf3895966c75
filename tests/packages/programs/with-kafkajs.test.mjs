// What a user of the npm package writes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import kafkajs from "kafkajs";
import { KlammError, start } from "klamm";

function clientOf(klamm) {
  return new kafkajs.Kafka({ brokers: klamm.brokers, logLevel: kafkajs.logLevel.NOTHING });
}

async function commit(klamm, partitions) {
  const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;
  const producer = clientOf(klamm).producer({ transactionalId: "a b&c", idempotent: true, createPartitioner });
  await producer.connect();
  const transaction = await producer.transaction();
  await transaction.send({ topic: "orders", messages: partitions.map((partition) => ({ value: "tea", partition })) });
  await transaction.commit();
  await producer.disconnect();
}

async function awaitCompletion(klamm) {
  while (!(await klamm.story("a b&c")).some((step) => step.state === "CompleteCommit")) {
    await sleep(20);
  }
  assert.equal(await klamm.command("consume", "orders", "--until-end"), "tea\ntea\n");
}

async function started(context, options) {
  const klamm = await start(options);
  context.after(klamm.stop);
  return klamm;
}

test("a commit is read back", async (context) => {
  const klamm = await started(context, { topics: { orders: 1 } });
  await commit(klamm, [0]);
  const consumer = clientOf(klamm).consumer({ groupId: "packers", maxWaitTimeInMs: 100 });
  await consumer.subscribe({ topic: "orders", fromBeginning: true });
  const value = await new Promise((resolve) => consumer.run({ eachMessage: async (it) => resolve(it.message.value) }));
  await consumer.disconnect();
  assert.equal(String(value), "tea");
});

test("a commit outlasts a kill between its markers", async (context) => {
  const klamm = await started(context, { topics: { orders: 2 }, settings: { "klamm.http.token": "x".repeat(32) } });
  const rule = await klamm.addFault("after-marker", "pause", { transactionalId: "a b&c" });
  await commit(klamm, [0, 1]);
  await klamm.waitForFault(rule);
  await klamm.kill();
  await klamm.restart();
  await klamm.clearFaults();
  await awaitCompletion(klamm);
});

test("a cluster commits with a node down", async (context) => {
  const klamm = await started(context, { nodes: 3 });
  assert.equal(klamm.bootstrapServers.split(",").length, 3);
  await klamm.createTopic("orders", 2, { "retention.ms": 600_000 });
  await klamm.delay(1, 1, 2);
  await klamm.cut(1, 3);
  await klamm.freeze(2);
  const { nodes, links } = await klamm.request("GET", "/api/control");
  const states = [...nodes, ...links].map((it) => it.state);
  assert.deepEqual(states, ["running", "frozen", "running", "delayed", "cut", "up"]);
  await klamm.thaw(2);
  await klamm.heal();
  const rule = await klamm.addFault("after-prepare", "pause");
  await commit(klamm, [0, 1]);
  await klamm.waitForFault(rule);
  await assert.rejects(klamm.kill(), /needs the id of a node/);
  await klamm.kill(2);
  await klamm.releaseFaults();
  await awaitCompletion(klamm);
});

test("an error has the broker's own words", async (context) => {
  await assert.rejects(start({ settings: { "num.partitions": "many" } }), /num.partitions cannot be "many"/);
  await assert.rejects(start({ node: 3 }), KlammError);
  const klamm = await started(context);
  await assert.rejects(klamm.addFault("sometime", "pause"), /after-marker/);
  await klamm.stop();
  assert.match(klamm.log(), /is ready on/);
  await assert.rejects(klamm.story("shop"), /has been stopped/);
});
