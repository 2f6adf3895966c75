import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * Counts records by value, exactly once, through a repartition topic and a RocksDB store. Every new count is written.
 *
 * <p>Arguments: ADDRESS SOURCE APPLICATION_ID TARGET STATE_DIRECTORY GROUP_PROTOCOL
 */
final class StreamsCount {
    private StreamsCount() {}

    public static void main(String[] arguments) {
        var builder = new StreamsBuilder();
        builder.<String, String>stream(arguments[1])
                .groupBy((key, value) -> value)
                .count(Materialized.as("counts"))
                .toStream()
                .mapValues(count -> Long.toString(count))
                .to(arguments[3]);

        var settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", arguments[2]);
        settings.put("state.dir", arguments[4]);
        settings.put("group.protocol", arguments[5]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("repartition.purge.interval.ms", 500);
        if (arguments[5].equals("classic")) {
            settings.put("consumer.session.timeout.ms", 6000);
            settings.put("consumer.heartbeat.interval.ms", 500);
        }

        var streams = new KafkaStreams(builder.build(), settings);
        streams.setUncaughtExceptionHandler(error -> {
            Contract.crash(error);
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        Contract.onStop(streams::close);
        streams.start();
    }
}
