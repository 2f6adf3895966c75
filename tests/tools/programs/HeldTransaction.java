import java.io.IOException;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Arguments: ADDRESS NAME. Writes "held" to the topic NAME and offset 1 for the group NAME in one transaction, prints
 * "open", and commits at the end of standard input. Then it commits "next" in a second transaction.
 */
final class HeldTransaction {
    private HeldTransaction() {}

    public static void main(String[] arguments) throws IOException {
        String address = arguments[0];
        String name = arguments[1];
        Map<String, Object> writing = Map.of(
                "bootstrap.servers", address,
                "transactional.id", name,
                "transaction.timeout.ms", 900_000,
                "max.block.ms", 120_000);
        Map<String, Object> reading = Map.of("bootstrap.servers", address, "group.id", name);
        try (var producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer());
                var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer())) {
            producer.initTransactions();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>(name, "held"));
            producer.flush();
            var offsets = Map.of(new TopicPartition(name, 0), new OffsetAndMetadata(1));
            producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
            System.out.println("open");

            System.in.readAllBytes();
            producer.commitTransaction();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>(name, "next"));
            producer.commitTransaction();
        }
    }
}
