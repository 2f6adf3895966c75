"""Compares two replies field by field, after mapping ids, addresses and times."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from differential.accepted import UNCOMPARED
from differential.batches import STARTED_MS
from differential.ids import KINDS, Ids

# The lists that Kafka fills from a hash table. Every other list must be in Kafka's order.
HASH_ORDERED = {
    "AddPartitionsToTxn.ResultsByTopicV3AndBelow",
    "AddPartitionsToTxn.ResultsByTopicV3AndBelow.ResultsByPartition",
    "AddPartitionsToTxn.ResultsByTransaction",
    "AddPartitionsToTxn.ResultsByTransaction.TopicResults",
    "AddPartitionsToTxn.ResultsByTransaction.TopicResults.ResultsByPartition",
    "AlterClientQuotas.Entries",
    "AlterClientQuotas.Entries.Entity",
    "AlterUserScramCredentials.Results",
    "ApiVersions.FinalizedFeatures",
    "ApiVersions.SupportedFeatures",
    "ConsumerGroupDescribe.Groups.Members",
    "ConsumerGroupDescribe.Groups.Members.Assignment.TopicPartitions",
    "ConsumerGroupDescribe.Groups.Members.Assignment.TopicPartitions.Partitions",
    "ConsumerGroupDescribe.Groups.Members.SubscribedTopicNames",
    "ConsumerGroupDescribe.Groups.Members.TargetAssignment.TopicPartitions",
    "ConsumerGroupDescribe.Groups.Members.TargetAssignment.TopicPartitions.Partitions",
    "ConsumerGroupHeartbeat.Assignment.TopicPartitions",
    "ConsumerGroupHeartbeat.Assignment.TopicPartitions.Partitions",
    "DeleteAcls.FilterResults.MatchingAcls",
    "DeleteRecords.Topics",
    "DeleteRecords.Topics.Partitions",
    "DeleteTopics.Responses",
    "DescribeAcls.Resources",
    "DescribeAcls.Resources.Acls",
    "DescribeClientQuotas.Entries",
    "DescribeClientQuotas.Entries.Entity",
    "DescribeClientQuotas.Entries.Values",
    "DescribeConfigs.Results.Configs",
    "DescribeGroups.Groups.Members",
    "DescribeLogDirs.Results.Topics",
    "DescribeLogDirs.Results.Topics.Partitions",
    "DescribeProducers.Topics.Partitions.ActiveProducers",
    "DescribeShareGroupOffsets.Groups.Topics.Partitions",
    "DescribeTransactions.TransactionStates.Topics",
    "DescribeTransactions.TransactionStates.Topics.Partitions",
    "DescribeUserScramCredentials.Results",
    "DescribeUserScramCredentials.Results.CredentialInfos",
    "ElectLeaders.ReplicaElectionResults",
    "JoinGroup.Members",
    "ListConfigResources.ConfigResources",
    "ListGroups.Groups",
    "ListOffsets.Topics",
    "ListOffsets.Topics.Partitions",
    "ListTransactions.TransactionStates",
    "Metadata.Topics",
    "Metadata.Topics.Partitions",
    "OffsetFetch.Groups.Topics",
    "OffsetFetch.Groups.Topics.Partitions",
    "OffsetFetch.Topics",
    "OffsetFetch.Topics.Partitions",
    "Produce.Responses",
    "Produce.Responses.PartitionResponses",
    "SaslHandshake.Mechanisms",
    "ShareFetch.Responses",
    "ShareFetch.Responses.Partitions",
    "ShareGroupDescribe.Groups.Members",
    "ShareGroupDescribe.Groups.Members.Assignment.TopicPartitions.Partitions",
    "ShareGroupHeartbeat.Assignment.TopicPartitions.Partitions",
    "StreamsGroupDescribe.Groups.Members",
    "WriteTxnMarkers.Markers",
    "WriteTxnMarkers.Markers.Topics",
    "WriteTxnMarkers.Markers.Topics.Partitions",
}

# What tells the items of such a list apart.
_IDENTIFYING = (
    *("Name", "Topic", "TopicName", "GroupId", "TransactionalId", "ResourceType", "ResourceName"),
    *("Index", "Partition", "PartitionIndex", "PartitionId", "TopicId", "ProducerId", "MemberId", "ErrorCode"),
    *("User", "Mechanism", "PatternType", "Principal", "Host", "Operation", "PermissionType"),
    *("EntityType", "Key"),
)


class Difference(NamedTuple):
    path: str
    kafka: Any
    klamm: Any

    def __str__(self) -> str:
        return f"{self.path}: Kafka {self.kafka!r:.600}, Klamm {self.klamm!r:.600}"


class Comparer:
    def __init__(self, ids: Ids, kafka_port: int, klamm_port: int) -> None:
        self._ids = ids
        self._ports = (kafka_port, klamm_port)

    def differences(self, path: str, kafka: Any, klamm: Any, name: str = "") -> Iterator[Difference]:
        if isinstance(kafka, dict) and isinstance(klamm, dict) and kafka.keys() == klamm.keys():
            for field, theirs in kafka.items():
                ours = klamm[field]
                if theirs == ours and field not in KINDS and not isinstance(ours, dict | list):
                    continue
                if field not in UNCOMPARED and f"{path}.{field}" not in UNCOMPARED:
                    yield from self.differences(f"{path}.{field}", theirs, ours, field)
        elif isinstance(kafka, list) and isinstance(klamm, list) and len(kafka) == len(klamm):
            if path in HASH_ORDERED and len(kafka) > 1:
                kafka = sorted(kafka, key=lambda item: self._identity(item, from_klamm=False))
                klamm = sorted(klamm, key=lambda item: self._identity(item, from_klamm=True))
            for theirs, ours in zip(kafka, klamm, strict=True):
                yield from self.differences(path, theirs, ours, name)
        elif not self._agree(name, kafka, klamm):
            yield Difference(path, kafka, klamm)

    def _agree(self, name: str, kafka: Any, klamm: Any) -> bool:
        if name in KINDS:
            return self._ids.match(KINDS[name], kafka, klamm)
        if kafka == klamm:
            return True
        if name.endswith(("Timestamp", "TimeMs")):
            return all(STARTED_MS <= reading <= time.time() * 1000 for reading in (kafka, klamm))
        return name == "Port" and (kafka, klamm) == self._ports

    def _identity(self, item: Any, *, from_klamm: bool) -> str:
        if not isinstance(item, dict):
            return repr(item)
        if "Entity" in item:
            return repr(sorted(map(repr, item["Entity"])))
        return repr(
            [
                self._ids.shared_name(KINDS[name], item[name], from_klamm=from_klamm) if name in KINDS else item[name]
                for name in _IDENTIFYING
                if name in item
            ]
        )
