"""The quotas of clients, and the features and registrations of the cluster."""

from contextlib import contextmanager

from differential import build, steps
from differential.batches import Record, batch
from differential.coverage import every_version
from differential.pair import error_codes, request

EXACT, DEFAULT, ANY = range(3)


def entry(entity, **values):
    """A value of `None` removes the quota."""
    operations = [{"Key": key, "Value": value or 0, "Remove": value is None} for key, value in values.items()]
    return {"Entity": [{"EntityType": kind, "EntityName": name} for kind, name in entity.items()], "Ops": operations}


def alter(version, *entries):
    return request("AlterClientQuotas", version, Entries=list(entries))


def describe(version, *components, strict=False):
    named = [dict(zip(("EntityType", "MatchType", "Match"), it, strict=True)) for it in components]
    return request("DescribeClientQuotas", version, Components=named, Strict=strict)


@contextmanager
def quotas(pair, *entries):
    steps.administer(pair, alter(1, *entries))
    try:
        yield
    finally:
        removed = [it | {"Ops": [each | {"Remove": True} for each in it["Ops"]]} for it in entries]
        steps.administer(pair, alter(1, *removed))


@every_version("AlterClientQuotas")
def test_quotas_that_are_refused(pair, version):
    user, address = {"user": pair.name}, {"ip": "192.0.2.1"}
    for wrong in [
        entry({}, producer_byte_rate=1),
        entry({"other": "a"}, producer_byte_rate=1),
        entry({"user": ""}, producer_byte_rate=1),
        entry(user | address, producer_byte_rate=1),
        entry(user, other=1),
        entry(user, connection_creation_rate=1),
        entry(address, producer_byte_rate=1),
        entry(user, producer_byte_rate=0),
        entry(user, producer_byte_rate=1.5),
        entry(user, request_percentage=-1),
        entry(address, connection_creation_rate=2**31),
    ]:
        pair.expect(alter(version, wrong), "INVALID_REQUEST")
    pair.ok(alter(version, entry(user, producer_byte_rate=None)))
    steps.administer(pair, alter(version, entry(user, request_percentage=0.5)).but(ValidateOnly=True))
    assert pair.ok(describe(1))["Entries"] == []


@every_version("DescribeClientQuotas")
def test_describing_quotas(pair, version):
    name = pair.name
    entities = [{"user": name}, {"client-id": name}, {"user": name, "client-id": None}]
    entries = [entry(it, producer_byte_rate=10 + place, request_percentage=0.5) for place, it in enumerate(entities)]
    with quotas(pair, *entries, entry({"ip": "192.0.2.1"}, connection_creation_rate=3)):
        for components in [
            [],
            [("user", EXACT, name)],
            [("user", ANY, None), ("client-id", DEFAULT, None)],
            [("client-id", ANY, None)],
            [("ip", ANY, None)],
            [("ip", ANY, None), ("user", ANY, None)],
            [("user", ANY, None), ("user", DEFAULT, None)],
            [("user", EXACT, None)],
            [("user", DEFAULT, name)],
            [("user", 3, None)],
            [("other", ANY, None)],
            [("", ANY, None)],
        ]:
            for strict in (False, True):
                pair.send(describe(version, *components, strict=strict))


def test_a_client_over_its_quota_is_told_to_pause(pair, topic):
    with quotas(pair, entry({"client-id": pair.name}, producer_byte_rate=10_000, controller_mutation_rate=1)):
        small, large = (build.produce(12, topic, batch([Record(value=bytes(size))])) for size in (100, 130_000))
        pair.ok(small._replace(client_id=pair.name))
        pair.ok(large)
        for reply in pair.apart("throttle-time", large._replace(client_id=pair.name)):
            assert 2000 < reply["ThrottleTimeMs"] < 4000

        def creation(suffix):
            topics = [build.new_topic(pair.name + suffix, 13)]
            return build.newest("CreateTopics", Topics=topics, validateOnly=True, timeoutMs=build.TIMEOUT_MS)._replace(
                client_id=pair.name
            )

        pair.ok(creation("-a"))
        for reply in pair.apart("throttle-time", creation("-b")):
            assert list(error_codes(reply)) == ["THROTTLING_QUOTA_EXCEEDED"]
            assert 0 < reply["ThrottleTimeMs"] <= 2000


@every_version("UpdateFeatures")
def test_updating_features(pair, version):
    def update(name, level, kind=1):
        """Kafka makes no downgrade for version 0."""
        updates = [{"Feature": name, "MaxVersionLevel": level, "UpgradeType": kind}]
        return request("UpdateFeatures", max(version, kind - 1), FeatureUpdates=updates)

    for wrong in [("other", 1), ("streams.version", 2), ("streams.version", 0), ("metadata.version", 7, 2)]:
        pair.expect(update(*wrong), "INVALID_UPDATE_VERSION")
    probe = request("StreamsGroupDescribe", 0, GroupIds=[pair.name])
    try:
        steps.administer(pair, update("streams.version", 0, 2))
        pair.expect(probe, "UNSUPPORTED_VERSION")
    finally:
        steps.administer(pair, update("streams.version", 1))
    pair.expect(probe, "GROUP_ID_NOT_FOUND")


@every_version("UnregisterBroker")
def test_unregistering_a_stranger(pair, version):
    pair.expect(request("UnregisterBroker", version, BrokerId=7), "BROKER_ID_NOT_REGISTERED")
