import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.TopicPartition;

/** Apache Kafka's Java client, 3.x or 4.x, under the contract in catalog.py. */
final class PlainClient {
    private PlainClient() {}

    public static void main(String[] arguments) {
        switch (arguments[0]) {
            case "produce" -> produce(arguments[1], arguments[2], arguments[3]);
            case "consume" -> consume(arguments[1], arguments[2], arguments[3]);
            case "copy" -> copy(arguments[1], arguments[2], arguments[3], arguments[4]);
            default -> throw new IllegalArgumentException("unknown command: " + arguments[0]);
        }
    }

    private static void produce(String address, String topic, String codec) {
        try (var producer = new KafkaProducer<String, String>(Contract.producerSettings(address, codec))) {
            Contract.inputRecords(topic).forEach(record -> producer.send(record, (metadata, error) -> {
                if (error != null) {
                    Contract.crash(error);
                }
            }));
        }
    }

    private static void consume(String address, String topic, String group) {
        var consumer = new KafkaConsumer<String, String>(Contract.consumerSettings(address, group));
        pollUntilStopped(consumer, topic, records -> {
            Contract.print(records);
            consumer.commitSync();
        });
    }

    private static void copy(String address, String source, String group, String target) {
        var settings = Contract.producerSettings(address, "none");
        settings.put("transactional.id", group);
        var producer = new KafkaProducer<String, String>(settings);
        producer.initTransactions();
        var consumer = new KafkaConsumer<String, String>(Contract.consumerSettings(address, group));
        pollUntilStopped(consumer, source, records -> {
            producer.beginTransaction();
            Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
            for (var record : records) {
                producer.send(Contract.copyOf(record, target));
                offsets.put(new TopicPartition(source, record.partition()), new OffsetAndMetadata(record.offset() + 1));
            }
            producer.flush();
            producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
            Contract.awaitLeaveToCommit();
            producer.commitTransaction();
        });
    }

    private static void pollUntilStopped(
            KafkaConsumer<String, String> consumer, String topic, Consumer<ConsumerRecords<String, String>> handler) {
        var stopping = new CompletableFuture<Void>();
        var closed = new CompletableFuture<Void>();
        Contract.onStop(() -> {
            stopping.complete(null);
            closed.join();
        });
        consumer.subscribe(List.of(topic));
        while (!stopping.isDone()) {
            var records = consumer.poll(Duration.ofMillis(100));
            if (!records.isEmpty()) {
                handler.accept(records);
            }
        }
        consumer.close();
        closed.complete(null);
    }
}
