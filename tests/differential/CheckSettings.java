import java.nio.file.Files;
import java.nio.file.Path;
import kafka.server.KafkaConfig;
import org.apache.kafka.common.utils.Utils;

/** Prints the name of each file in a directory whose settings Kafka refuses, and its reason. */
public class CheckSettings {
    public static void main(String[] arguments) throws Exception {
        try (var files = Files.newDirectoryStream(Path.of(arguments[0]))) {
            for (Path file : files) {
                try {
                    KafkaConfig.fromProps(Utils.loadProps(file.toString()), false);
                } catch (RuntimeException refusal) {
                    System.out.println(file.getFileName() + " " + refusal.toString().replace('\n', ' '));
                }
            }
        }
    }
}
