import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * A member of a share group. It releases every seventh record at its first delivery. For each record it prints
 * "released" or "kept", its partition and its offset, and then "accepted" once the broker has confirmed that.
 *
 * <p>Arguments: ADDRESS TOPIC GROUP
 */
final class ShareClient {
    private ShareClient() {}

    public static void main(String[] arguments) {
        var stopping = new CompletableFuture<Void>();
        var closed = new CompletableFuture<Void>();
        Contract.onStop(() -> {
            stopping.complete(null);
            closed.join();
        });
        var consumer = new KafkaShareConsumer<String, String>(Map.<String, Object>of(
                "bootstrap.servers", arguments[0],
                "key.deserializer", StringDeserializer.class,
                "value.deserializer", StringDeserializer.class,
                "group.id", arguments[2],
                "max.poll.records", 50,
                "share.acknowledgement.mode", "explicit"));
        consumer.subscribe(List.of(arguments[1]));
        while (!stopping.isDone()) {
            var records = consumer.poll(Duration.ofMillis(100));
            for (var record : records) {
                var isReleased = isReleased(record.offset(), record.deliveryCount().orElseThrow());
                System.out.println((isReleased ? "released " : "kept ") + record.partition() + " " + record.offset());
                consumer.acknowledge(record, isReleased ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT);
            }
            consumer.commitSync(Duration.ofSeconds(5)).forEach((partition, error) -> {
                for (var record : records.records(partition.topicPartition())) {
                    if (error.isEmpty() && !isReleased(record.offset(), record.deliveryCount().orElseThrow())) {
                        System.out.println("accepted " + record.partition() + " " + record.offset());
                    }
                }
            });
        }
        consumer.close();
        closed.complete(null);
    }

    private static boolean isReleased(long offset, short deliveryCount) {
        return offset % 7 == 0 && deliveryCount == 1;
    }
}
