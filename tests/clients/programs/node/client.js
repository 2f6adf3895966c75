// KafkaJS under the contract in catalog.py.
"use strict";

const readline = require("node:readline");
const { CompressionTypes, Kafka, logLevel, Partitioners } = require("kafkajs");

const RECORDS_PER_REQUEST = 500;
const CODECS = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };

const [command, address, ...rest] = process.argv.slice(2);
const input = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const kafka = new Kafka({
  brokers: [address],
  logLevel: logLevel.WARN,
  logCreator: () => (entry) => console.error(JSON.stringify(entry.log)),
});

function crash(error) {
  console.error(error);
  process.exit(1);
}

function* chunks(items) {
  for (let start = 0; start < items.length; start += RECORDS_PER_REQUEST) {
    yield items.slice(start, start + RECORDS_PER_REQUEST);
  }
}

function offsetAfter(messages) {
  return String(Number(messages.at(-1).offset) + 1);
}

async function connectProducer(settings) {
  const producer = kafka.producer({
    idempotent: true,
    maxInFlightRequests: 1,
    createPartitioner: Partitioners.DefaultPartitioner,
    ...settings,
  });
  await producer.connect();
  return producer;
}

async function join(topic, groupId) {
  const consumer = kafka.consumer({ groupId, sessionTimeout: 6000, heartbeatInterval: 500, maxWaitTimeInMs: 100 });
  consumer.on(consumer.events.CRASH, (event) => event.payload.restart || crash(event.payload.error));
  process.on("SIGTERM", () => consumer.disconnect().then(() => process.exit(0), crash));
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  return consumer;
}

async function produce(topic, codec) {
  const records = [];
  for await (const line of input) {
    const space = line.indexOf(" ");
    records.push({ key: line.slice(0, space), value: line.slice(space + 1) });
  }
  const producer = await connectProducer({});
  for (const messages of chunks(records)) {
    await producer.send({ topic, messages, compression: CODECS[codec] });
  }
  await producer.disconnect();
}

async function consume(topic, group) {
  const consumer = await join(topic, group);
  const eachBatch = async ({ batch: { partition, messages } }) => {
    process.stdout.write(messages.map(({ offset, key, value }) => `${partition} ${offset} ${key} ${value}\n`).join(""));
    await consumer.commitOffsets([{ topic, partition, offset: offsetAfter(messages) }]);
  };
  await consumer.run({ autoCommit: false, eachBatch });
}

async function copy(source, group, target) {
  // KafkaJS cannot ask for stable offsets. They are sure to be stable only just after the earlier run has been
  // fenced, which the first transaction does; so a second join, which would fetch them again, ends this run.
  const producer = await connectProducer({ transactionalId: group, transactionTimeout: 30000 });
  await (await producer.transaction()).abort();
  const consumer = await join(source, group);
  let joins = 0;
  consumer.on(consumer.events.GROUP_JOIN, () => ++joins === 1 || crash(new Error("joined the group again")));

  const copyBatch = async ({ batch: { partition, messages }, heartbeat }) => {
    for (const chunk of chunks(messages)) {
      const transaction = await producer.transaction();
      await transaction.send({ topic: target, messages: chunk.map(({ key, value }) => ({ partition, key, value })) });
      const topics = [{ topic: source, partitions: [{ partition, offset: offsetAfter(chunk) }] }];
      await transaction.sendOffsets({ consumerGroupId: group, topics });
      console.log("pending");
      await input.next();
      await transaction.commit();
      await heartbeat();
    }
  };
  await consumer.run({ autoCommit: false, eachBatch: (payload) => copyBatch(payload).catch(crash) });
}

const commands = { produce, consume, copy };
commands[command](...rest).catch(crash);
