import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The parts of the contract in catalog.py that the Java programs share. */
final class Contract {
    private static final BufferedReader INPUT =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

    private Contract() {}

    static Map<String, Object> producerSettings(String address, String codec) {
        return withLogin(Map.of(
                "bootstrap.servers", address,
                "key.serializer", StringSerializer.class,
                "value.serializer", StringSerializer.class,
                "compression.type", codec,
                "transaction.timeout.ms", 30_000));
    }

    static Map<String, Object> consumerSettings(String address, String group) {
        Map<String, Object> settings = withLogin(Map.of(
                "bootstrap.servers", address,
                "key.deserializer", StringDeserializer.class,
                "value.deserializer", StringDeserializer.class,
                "group.id", group,
                "enable.auto.commit", false,
                "auto.offset.reset", "earliest",
                "isolation.level", "read_committed"));
        if ("consumer".equals(System.getenv("GROUP_PROTOCOL"))) {
            settings.put("group.protocol", "consumer");
        } else {
            settings.putAll(Map.of("session.timeout.ms", 6000, "heartbeat.interval.ms", 500));
        }
        return settings;
    }

    private static Map<String, Object> withLogin(Map<String, Object> given) {
        Map<String, Object> settings = new HashMap<>(given);
        if (System.getenv("TRUSTED") != null) {
            var login = "org.apache.kafka.common.security.scram.ScramLoginModule required username=%s password=%s;";
            settings.putAll(Map.of(
                    "security.protocol", "SASL_SSL",
                    "ssl.truststore.type", "PEM",
                    "ssl.truststore.location", System.getenv("TRUSTED"),
                    "sasl.mechanism", "SCRAM-SHA-512",
                    "sasl.jaas.config", login.formatted(System.getenv("SCRAM_USER"), System.getenv("SCRAM_PASSWORD"))));
        }
        return settings;
    }

    static Stream<ProducerRecord<String, String>> inputRecords(String topic) {
        return INPUT.lines().map(line -> line.split(" ", 2)).map(words -> new ProducerRecord<>(topic, words[0], words[1]));
    }

    static ProducerRecord<String, String> copyOf(ConsumerRecord<String, String> record, String target) {
        return new ProducerRecord<>(target, record.partition(), record.key(), record.value());
    }

    static void print(Iterable<ConsumerRecord<String, String>> records) {
        var lines = new StringBuilder();
        for (var record : records) {
            lines.append(record.partition() + " " + record.offset() + " " + record.key() + " " + record.value() + "\n");
        }
        System.out.print(lines);
        System.out.flush();
    }

    static void awaitLeaveToCommit() {
        System.out.println("pending");
        try {
            INPUT.readLine();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Makes SIGTERM run the clean-up and end with status 0, and any uncaught error end with status 1. */
    static void onStop(Runnable cleanUp) {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> crash(error));
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            cleanUp.run();
            Runtime.getRuntime().halt(0);
        }));
    }

    static void crash(Throwable error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
    }
}
