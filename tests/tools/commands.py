"""Runs Kafka's command-line tools, and reads the tables that they print."""

import re
from pathlib import Path

from harness import install
from harness.brokers import Broker, kafka_classpath
from harness.process import Process, Processes, run, wait_for

# By the name of the script in Kafka's bin/, without `kafka-` and `.sh`.
CLASSES = {
    "broker-api-versions": "BrokerApiVersionsCommand",
    "cluster": "ClusterTool",
    "configs": "ConfigCommand",
    "console-consumer": "consumer.ConsoleConsumer",
    "console-producer": "ConsoleProducer",
    "console-share-consumer": "consumer.ConsoleShareConsumer",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "consumer-perf-test": "ConsumerPerformance",
    "delete-records": "DeleteRecordsCommand",
    "e2e-latency": "EndToEndLatency",
    "features": "FeatureCommand",
    "get-offsets": "GetOffsetShell",
    "groups": "GroupsCommand",
    "leader-election": "LeaderElectionCommand",
    "log-dirs": "LogDirsCommand",
    "metadata-quorum": "MetadataQuorumCommand",
    "producer-perf-test": "ProducerPerformance",
    "reassign-partitions": "reassign.ReassignPartitionsCommand",
    "share-groups": "consumer.group.ShareGroupCommand",
    "streams-groups": "streams.StreamsGroupCommand",
    "topics": "TopicCommand",
    "transactions": "TransactionsCommand",
}


class Tools:
    """A command is a tool's name and its arguments, split at spaces. The broker's address is added."""

    def __init__(self, broker: Broker, processes: Processes, controller: str | None = None) -> None:
        """With a controller's address, the tools are given that in place of the broker's."""
        self._broker, self._processes = broker, processes
        self._bootstrap = ["--bootstrap-controller", controller] if controller else []

    def start(self, command: str, stdin: str | None = None) -> Process:
        tool, *arguments = command.split()
        # Some tools take the address only before a subcommand, and one only after it.
        place = 1 if tool == "cluster" else 0
        arguments[place:place] = self._bootstrap or ["--bootstrap-server", self._broker.address]
        source = None if stdin is None else self.file("stdin", stdin)
        java = _java(tool, f"-XX:SharedArchiveFile={self._class_archive()}")
        return self._processes.start(tool, [*java, *arguments], stdin=source)

    def run(self, command: str, stdin: str | None = None) -> str:
        """The standard output of a command that succeeds. Several tools report a failure and still end with 0."""
        process = self.start(command, stdin)
        process.finish()
        printed = process.stdout.read_text()
        assert not re.search("Error|Exception", printed + process.stderr.read_text()), printed
        return printed

    def refusal(self, command: str) -> str:
        """All that a command prints, whatever its status."""
        process = self.start(command)
        wait_for(f"{process.name} to end", lambda: not process.running)
        return process.stdout.read_text() + process.stderr.read_text()

    def table(self, command: str, *columns: str) -> list[tuple[str, ...]]:
        """Some columns of the table that a command prints, sorted. No cell up to the last of them may be empty."""
        lines = [line.split() for line in self.run(command).splitlines() if line.strip()]
        headers = [index for index, words in enumerate(lines) if set(columns) <= set(words)]
        assert headers, f"no table with the columns {columns} in {lines}"
        places = [lines[headers[0]].index(column) for column in columns]
        return sorted(tuple(words[place] for place in places) for words in lines[headers[0] + 1 :])

    def file(self, name: str, text: str) -> Path:
        path = self._processes.directory / name
        path.write_text(text)
        return path

    def _class_archive(self) -> Path:
        """Most of a tool's time goes on loading classes, so the JVM keeps those of one run for all later ones."""

        def record(directory: Path) -> None:
            java = _java("topics", f"-XX:ArchiveClassesAtExit={directory / 'classes.jsa'}")
            run([*java, "--bootstrap-server", self._broker.address, "--list"])

        return install.cached("tool-classes", [kafka_classpath()], record) / "classes.jsa"


def _java(tool: str, archive_flag: str) -> list[str]:
    # A JVM that cannot use the archive does without, and must not say so among the tool's output.
    flags = [*install.QUICK_JVM, archive_flag, "-Xlog:disable"]
    return install.java(kafka_classpath(), f"org.apache.kafka.tools.{CLASSES[tool]}", flags)
