import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.beans.BeanWrapperImpl;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.listener.BatchMessageListener;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.transaction.KafkaTransactionManager;

/**
 * Spring Kafka under the contract in catalog.py. Everything is transactional: the template declares its topic and
 * produces in a transaction, and a listener commits its position in one.
 */
final class SpringClient {
    private SpringClient() {}

    public static void main(String[] arguments) {
        switch (arguments[0]) {
            case "produce" -> produce(arguments[1], arguments[2], arguments[3]);
            case "consume" -> consume(arguments[1], arguments[2], arguments[3]);
            case "copy" -> copy(arguments[1], arguments[2], arguments[3], arguments[4]);
            default -> throw new IllegalArgumentException("unknown command: " + arguments[0]);
        }
    }

    private static void produce(String address, String topic, String codec) {
        new KafkaAdmin(Map.of("bootstrap.servers", address)).createOrModifyTopics(TopicBuilder.name(topic).build());
        var producers = producers(address, codec, "tx-" + topic + "-");
        new KafkaTemplate<>(producers).executeInTransaction(template -> {
            Contract.inputRecords(topic).forEach(template::send);
            return null;
        });
        producers.destroy();
    }

    private static void consume(String address, String topic, String group) {
        var producers = producers(address, "none", group + "-" + ProcessHandle.current().pid() + "-");
        listen(address, topic, group, producers, Contract::print);
    }

    private static void copy(String address, String source, String group, String target) {
        var producers = producers(address, "none", group + "-");
        // Fences an earlier run now; otherwise its pending offsets hold the listener up until they time out.
        producers.createProducer().close();
        var template = new KafkaTemplate<>(producers);
        listen(address, source, group, producers, records -> {
            for (ConsumerRecord<String, String> record : records) {
                template.send(Contract.copyOf(record, target));
            }
            template.flush();
            Contract.awaitLeaveToCommit();
        });
    }

    private static DefaultKafkaProducerFactory<String, String> producers(String address, String codec, String prefix) {
        var producers = new DefaultKafkaProducerFactory<String, String>(Contract.producerSettings(address, codec));
        producers.setTransactionIdPrefix(prefix);
        return producers;
    }

    private static void listen(
            String address,
            String topic,
            String group,
            ProducerFactory<String, String> producers,
            BatchMessageListener<String, String> listener) {
        var properties = new ContainerProperties(topic);
        properties.setMessageListener(listener);
        // The property was renamed in Spring Kafka 3.2.
        var bean = new BeanWrapperImpl(properties);
        var renamed = "kafkaAwareTransactionManager";
        bean.setPropertyValue(
                bean.isWritableProperty(renamed) ? renamed : "transactionManager",
                new KafkaTransactionManager<>(producers));
        var consumers = new DefaultKafkaConsumerFactory<String, String>(Contract.consumerSettings(address, group));
        var container = new KafkaMessageListenerContainer<>(consumers, properties);
        Contract.onStop(container::stop);
        container.start();
    }
}
