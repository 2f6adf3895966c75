import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.BiConsumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The roles of nemesis/workload.py on Kafka's own client, which speaks transaction protocol V2. */
public final class Workload {
    private static final int PARTITIONS = 3;

    private final String bootstrap;
    private final FileOutputStream history;
    private final long seed;
    private final String groupProtocol;
    private volatile boolean writersMustEnd;

    private Workload(String[] arguments) throws IOException {
        bootstrap = arguments[0];
        history = new FileOutputStream(arguments[1], true);
        seed = Long.parseLong(arguments[2]);
        groupProtocol = arguments[3];
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        Workload it = new Workload(arguments);
        List<Thread> writers =
                List.of(it.start("writer0", it::write), it.start("writer1", it::write), it.start("plain", it::writePlain));
        it.start("copier", it::copy);
        it.start("reader", it::read);
        if (System.in.read() >= 0) {
            it.writersMustEnd = true;
            for (Thread thread : writers) {
                thread.join();
            }
            System.out.println("the writers have ended");
            System.in.readAllBytes();
        }
        synchronized (it) {
            Runtime.getRuntime().halt(0);
        }
    }

    /** After an error, the role goes on with new clients under a new name. */
    private Thread start(String role, BiConsumer<String, Random> play) {
        Thread thread = new Thread(() -> {
            Random random = new Random(seed * 31 + role.hashCode());
            for (int number = 0; !writersMustEnd || role.equals("copier"); number++) {
                String name = "java-" + role + "." + number;
                try {
                    play.accept(name, random);
                } catch (KafkaException | IllegalStateException failure) {
                    log("note", "note", name + ": " + failure + ", from " + failure.getCause());
                }
                pause(50);
            }
        });
        thread.setUncaughtExceptionHandler((ended, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        thread.start();
        return thread;
    }

    private static void pause(int milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException failure) {
            throw new AssertionError(failure);
        }
    }

    /** The fields are names and values in turn. */
    private synchronized void log(String type, Object... fields) {
        StringBuilder line = new StringBuilder("{\"type\": \"" + type + "\", \"time\": ");
        line.append(java.math.BigDecimal.valueOf(System.currentTimeMillis(), 3));
        for (int at = 0; at < fields.length; at += 2) {
            Object value = fields[at + 1];
            line.append(", \"").append(fields[at]).append("\": ");
            line.append(value instanceof String text ? '"' + text.replaceAll("[\"\\\\\\p{Cntrl}]", "'") + '"' : value);
        }
        try {
            history.write(line.append("}\n").toString().getBytes(StandardCharsets.UTF_8));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    private void logRead(String client, ConsumerRecord<String, String> record, String transaction) {
        log("read", "client", client, "topic", record.topic(), "partition", record.partition(),
                "offset", record.offset(), "value", record.value(), "transaction", transaction);
    }

    private void logSeek(String client, TopicPartition place, Long offset) {
        log("seek", "client", client, "topic", place.topic(), "partition", place.partition(), "offset", offset);
    }

    private Map<String, Object> settings(Map<String, Object> own) {
        Map<String, Object> all = new HashMap<>(own);
        all.putAll(Map.of("bootstrap.servers", bootstrap, "request.timeout.ms", 2500, "metadata.max.age.ms", 2000,
                "reconnect.backoff.max.ms", 500, "retry.backoff.max.ms", 300, "enable.metrics.push", false,
                "socket.connection.setup.timeout.ms", 2000, "socket.connection.setup.timeout.max.ms", 2000));
        return all;
    }

    private final class Writer implements AutoCloseable {
        final String name;
        final KafkaProducer<String, String> producer;
        private int count;

        Writer(String name, Map<String, Object> own) {
            this.name = name;
            producer = new KafkaProducer<>(settings(own), new StringSerializer(), new StringSerializer());
        }

        Writer(String name, int timeoutMs) {
            this(name, Map.of("transactional.id", name.split("\\.")[0], "transaction.timeout.ms", timeoutMs));
        }

        String newName() {
            return name + "." + count++;
        }

        void send(String topic, int partition, String transaction, String source) {
            String value = newName() + (source == null ? "" : "<" + source);
            log("send", "client", name, "topic", topic, "partition", partition, "value", value,
                    "transaction", transaction, "copy_of", source);
            producer.send(new ProducerRecord<>(topic, partition, null, value), (answer, failure) -> {
                // Any error may have followed an attempt that was kept.
                if (failure == null) {
                    log("ack", "value", value, "offset", answer.offset());
                }
            });
        }

        /** It flushes first, so that the commit line comes as late as it can, and an abort has something to hide. */
        void end(String transaction, boolean commit) {
            producer.flush();
            if (commit) {
                log("commit", "transaction", transaction);
                producer.commitTransaction();
            } else {
                producer.abortTransaction();
            }
            log(commit ? "committed" : "aborted", "transaction", transaction);
        }

        /** With no time to abort, so that the next producer must. */
        @Override
        public void close() {
            producer.close(Duration.ZERO);
        }
    }

    private void write(String name, Random random) {
        // One writer's transactions time out in a long fault, and the other's outlast it.
        try (Writer writer = new Writer(name, name.contains("writer0") ? 4000 : 20000)) {
            writer.producer.initTransactions();
            for (; !writersMustEnd; pause(random.nextInt(200))) {
                String transaction = writer.newName();
                writer.producer.beginTransaction();
                for (int left = random.nextInt(4); left >= 0; left--) {
                    writer.send("input", random.nextInt(PARTITIONS), transaction, null);
                    if (random.nextDouble() < 0.3) {
                        writer.producer.flush();
                    }
                }
                if (random.nextDouble() < 0.02 && !writersMustEnd) {
                    writer.producer.flush();
                    return;
                }
                writer.end(transaction, random.nextDouble() < 0.85);
            }
        }
    }

    private void writePlain(String name, Random random) {
        try (Writer writer = new Writer(name, Map.of("delivery.timeout.ms", Integer.MAX_VALUE))) {
            for (; !writersMustEnd; pause(random.nextInt(200))) {
                writer.send("input", random.nextInt(PARTITIONS), null, null);
                // Otherwise five later batches can overtake a retry, which the broker then no longer recognises.
                writer.producer.flush();
            }
        }
    }

    private KafkaConsumer<String, String> consumer(Map<String, Object> own) {
        Map<String, Object> all = settings(own);
        all.putAll(Map.of("isolation.level", "read_committed", "enable.auto.commit", false));
        return new KafkaConsumer<>(all, new StringDeserializer(), new StringDeserializer());
    }

    private void copy(String name, Random random) {
        Map<String, Object> group = new HashMap<>(
                Map.of("group.id", "copiers", "group.protocol", groupProtocol, "auto.offset.reset", "earliest"));
        if (groupProtocol.equals("classic")) {
            group.putAll(Map.of("session.timeout.ms", 6000, "heartbeat.interval.ms", 500, "max.poll.interval.ms", 15000));
        }
        try (KafkaConsumer<String, String> consumer = consumer(group); Writer writer = new Writer(name, 10000)) {
            writer.producer.initTransactions();
            consumer.subscribe(List.of("input"), new ConsumerRebalanceListener() {
                @Override
                public void onPartitionsRevoked(Collection<TopicPartition> places) {}

                @Override
                public void onPartitionsAssigned(Collection<TopicPartition> places) {
                    places.forEach(place -> logSeek(name, place, null));
                }
            });
            while (true) {
                ConsumerRecords<String, String> batch = consumer.poll(Duration.ofSeconds(1));
                if (!batch.isEmpty()) {
                    copyBatch(writer, consumer, batch, random.nextDouble() < 0.9);
                }
            }
        }
    }

    private void copyBatch(
            Writer writer, KafkaConsumer<String, String> consumer, ConsumerRecords<String, String> batch, boolean commit) {
        String transaction = writer.newName();
        Map<TopicPartition, OffsetAndMetadata> positions = new HashMap<>();
        writer.producer.beginTransaction();
        for (ConsumerRecord<String, String> record : batch) {
            logRead(writer.name, record, transaction);
            writer.send("output", record.partition(), transaction, record.value());
            positions.put(new TopicPartition("input", record.partition()), new OffsetAndMetadata(record.offset() + 1));
        }
        writer.producer.sendOffsetsToTransaction(positions, consumer.groupMetadata());
        writer.end(transaction, commit);
        if (!commit) {
            for (TopicPartition place : batch.partitions()) {
                long first = batch.records(place).get(0).offset();
                consumer.seek(place, first);
                logSeek(writer.name, place, first);
            }
        }
    }

    private void read(String name, Random unused) {
        List<TopicPartition> places = new ArrayList<>();
        for (int index = 0; index < PARTITIONS; index++) {
            places.addAll(List.of(new TopicPartition("input", index), new TopicPartition("output", index)));
        }
        KafkaConsumer<String, String> consumer = consumer(Map.of("auto.offset.reset", "none"));
        consumer.assign(places);
        for (TopicPartition place : places) {
            consumer.seek(place, 0);
            logSeek(name, place, 0L);
        }
        while (true) {
            // An error never restarts it: a reader that cannot go on is what the test looks for.
            try {
                consumer.poll(Duration.ofSeconds(1)).forEach(record -> logRead(name, record, null));
            } catch (KafkaException failure) {
                log("note", "note", name + ": " + failure);
                pause(1000);
            }
        }
    }
}
