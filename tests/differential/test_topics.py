"""Creating, growing, describing and deleting topics."""

from differential import build, steps
from differential.batches import batch
from differential.build import MISSING, TIMEOUT_MS, metadata, new_topic
from differential.coverage import every_version, newest_version_first
from differential.pair import request

BAD_NAMES = ["", ".", "..", "a b", "\N{SNOWMAN}", "x" * 250]


@every_version("Metadata")
def test_metadata(pair, topic, version):
    pair.ok(metadata(version, topic.name, topic.name, "__consumer_offsets"))
    pair.ok(metadata(version, topic.name).but(IncludeTopicAuthorizedOperations=True))
    pair.ok(metadata(version).but(IncludeClusterAuthorizedOperations=True))
    pair.send(metadata(version).but(Topics=None))
    pair.send(metadata(version, *BAD_NAMES, create=True))
    if version >= 4:
        pair.send(metadata(version, MISSING.name, *BAD_NAMES).but(IncludeTopicAuthorizedOperations=True))
    if version >= 10:
        for name in (None, "", topic.name):
            by_id = [{"TopicId": it.id, "Name": name} for it in (topic, MISSING)]
            pair.send(metadata(version).but(Topics=by_id))
        pair.send(metadata(version).but(Topics=[{"TopicId": topic.id, "Name": None}, {"Name": "__consumer_offsets"}]))
    if version >= 12:
        pair.where_kafka_fails(metadata(version).but(Topics=[{"Name": None}]), klamm="INVALID_REQUEST")


@newest_version_first("Metadata")
def test_asking_creates_a_topic(pair, version):
    sent = metadata(version, pair.name, create=True)
    pair.errors_apart("first-use", sent, kafka="UNKNOWN_TOPIC_OR_PARTITION", klamm="NONE")
    pair.until("the topic", sent, steps.has_no_error)
    pair.ok(sent)


@every_version("DescribeTopicPartitions")
def test_pages_of_partitions(pair, topic, version):
    other = steps.create_topic(pair, "-other", partitions=3)
    names = [other.name, topic.name, f"{pair.name}-missing", topic.name]
    sent = request("DescribeTopicPartitions", version, Topics=[{"Name": name} for name in names])
    for limit in (-1, 0, 1, 2, 3, 5, 2000):
        pair.send(sent.but(ResponsePartitionLimit=limit))
    for name, index in [(topic.name, 1), (topic.name, 2), (topic.name, 9), (other.name, 0), (topic.name, -1), ("a", 0)]:
        pair.send(sent.but(Cursor={"TopicName": name, "PartitionIndex": index}, ResponsePartitionLimit=2))
    pair.send(sent.but(Topics=[{"Name": name} for name in BAD_NAMES[1:]]))
    pair.where_kafka_fails(sent.but(Topics=[{"Name": ""}]), klamm="INVALID_TOPIC_EXCEPTION")
    pair.ok(sent.but(Topics=[], Cursor={"TopicName": topic.name, "PartitionIndex": 1}, ResponsePartitionLimit=1))


def placed(name, *replicas, first=0, **fields):
    assignments = [{"PartitionIndex": index, "BrokerIds": ids} for index, ids in enumerate(replicas, first)]
    return new_topic(name, -1, ReplicationFactor=-1, Assignments=assignments) | fields


@every_version("CreateTopics")
def test_creating(pair, version):
    name = pair.name
    good = [
        new_topic(f"{name}.a", 2, {"retention.ms": "1000000000", "cleanup.policy": "compact,delete"}),
        new_topic(f"{name}.b", -1, ReplicationFactor=-1),
        placed(f"{name}.c", [1], [1]),
    ]
    create = request("CreateTopics", version, Topics=good)
    for sent in (create.but(validateOnly=True), create, create, create.but(validateOnly=True)):
        steps.administer(pair, sent)
        pair.send(metadata(12, *(it["Name"] for it in good)))
    for bad in [
        *map(new_topic, [*BAD_NAMES, f"{name}_a", "__cluster_metadata", "__consumer_offsets"]),
        *(new_topic(name, count) for count in (0, -2, 10**6)),
        *(new_topic(name, ReplicationFactor=factor) for factor in (0, -2, 2)),
        *(placed(name, replicas) for replicas in ([], [2], [1, 1], [-1])),
        placed(name, [1], first=1),
        placed(name, [1], NumPartitions=1),
        placed(name, [1], ReplicationFactor=1),
        placed(name, Assignments=[{"PartitionIndex": 0, "BrokerIds": [1]}] * 2),
        *(new_topic(name, 1, it) for it in ({"nonsense": "1"}, {"retention.ms": "soon"}, {"retention.ms": None})),
        new_topic(name, 0, {"nonsense": "1"}, ReplicationFactor=2),
    ]:
        pair.send(create.but(Topics=[bad]))
    pair.send(create.but(Topics=[new_topic(name), new_topic(name)]))
    pair.send(create.but(Topics=[]))


@every_version("CreatePartitions")
def test_growing(pair, topic, version):
    def grow(count, *replicas, name=topic.name):
        assignments = [{"BrokerIds": ids} for ids in replicas] or None
        topics = [{"Name": name, "Count": count, "Assignments": assignments}]
        return request("CreatePartitions", version, Topics=topics, TimeoutMs=TIMEOUT_MS)

    for sent in (grow(2), grow(1), grow(-1), grow(3, name=MISSING.name), grow(3, [2]), grow(3, []), grow(3, [1, 1])):
        pair.send(sent)
    pair.send(grow(4, [1]))
    pair.send(grow(3).but(Topics=grow(3).fields["Topics"] * 2))
    for sent in (grow(9).but(ValidateOnly=True), grow(3), grow(5, [1], [1])):
        steps.administer(pair, sent)
        pair.ok(metadata(12, topic.name))
    pair.ok(build.produce(13, topic, batch(), partition=4))


@every_version("DeleteTopics")
def test_deleting(pair, topic, version):
    pair.ok(build.produce(13, topic, batch()))
    for names in ([], [MISSING.name, ""], [topic.name, topic.name], [topic.name, MISSING.name], [topic.name]):
        steps.administer(pair, build.delete_topics(version, *names))
    again = steps.create_topic(pair)
    for it in (topic, again):
        pair.send(build.fetch(13, it))
        pair.send(build.produce(13, it, batch()))


@every_version("DeleteTopics", since=6)
def test_deleting_by_id(pair, topic, version):
    by_id, by_name = {"TopicId": topic.id}, {"Name": topic.name}
    for topics in ([{}], [by_id | by_name], [by_id, by_id], [by_id, by_name], [{"TopicId": MISSING.id}], [by_id]):
        steps.administer(pair, build.delete_topics(version).but(Topics=topics))
        pair.send(metadata(12, topic.name))
