"""The ACL APIs, and how ACLs add up to a decision."""

import pytest

from differential import build, steps
from differential.acls.rules import (
    ALL,
    ALLOW,
    ALTER_CONFIGS,
    ANY,
    CLUSTER,
    DENY,
    DESCRIBE,
    EVERYTHING,
    GROUP,
    LITERAL,
    MATCH,
    PREFIXED,
    READ,
    TOPIC,
    WRITE,
    Rule,
    users_with,
)
from differential.build import newest
from differential.coverage import every_version
from differential.pair import request

STORED = [
    Rule(READ, TOPIC, "orders"),
    Rule(WRITE, TOPIC, "orders", principal="User:*"),
    Rule(READ, TOPIC, "orders", PREFIXED, DENY),
    Rule(ALL, TOPIC, "ord", PREFIXED, host="10.0.0.0/8"),
    Rule(READ, TOPIC, "*", principal="Team:a"),
    Rule(READ, TOPIC, "*", PREFIXED),
    Rule(READ, GROUP, "orders", host="10.0.0.1"),
    Rule(READ, CLUSTER),
    Rule(13, 7, "User:a"),
    Rule(15, 6, "token"),
]
FILTERS = [
    EVERYTHING | narrower
    for narrower in [
        {"ResourceNameFilter": ""},
        {"HostFilter": "10.0.0.1"},
        {"PrincipalFilter": "User:*"},
        {"ResourceTypeFilter": CLUSTER},
        {"PermissionType": DENY},
        {"Operation": ALL},
        *(
            {"ResourceNameFilter": name, "PatternTypeFilter": pattern}
            for name in ("orders-1", "orders", "*", None)
            for pattern in (PREFIXED, MATCH, LITERAL, ANY)
        ),
    ]
]


def create(version, *rules):
    return request("CreateAcls", version, Creations=[rule.creation() for rule in rules])


@every_version("CreateAcls")
def test_creating(pair, version):
    good = Rule(READ, TOPIC, "a")
    for bad in [
        good._replace(name=""),
        good._replace(kind=CLUSTER),
        good._replace(principal="alice"),
        *(good._replace(host=it) for it in ("", "10.0.0.0/33", "10.0.0/8", "a/b", "::/129", "::ffff:10.0.0.0/104")),
    ]:
        pair.expect(create(version, good, bad), "INVALID_REQUEST")
    pair.ok(create(version, good, good, good._replace(host="name"), good._replace(host="2001:db8::1/32")))
    pair.ok(create(version))
    for field in ("kind", "pattern", "operation", "permission"):
        pair.where_kafka_fails(create(version, good._replace(**{field: ANY})), "INVALID_REQUEST")
        pair.errors_apart(
            "acl-codes", create(version, good._replace(**{field: 0})), kafka="closed", klamm="INVALID_REQUEST"
        )
        pair.expect(create(version, good._replace(**{field: 99})), "INVALID_REQUEST")
    steps.settle_metadata(pair)
    pair.ok(newest("DescribeAcls", **EVERYTHING))


@every_version("DescribeAcls")
def test_describing(pair, version):
    steps.administer(pair, create(3, *STORED))
    for wanted in FILTERS:
        pair.ok(request("DescribeAcls", version, **wanted))
    unknown = request("DescribeAcls", version, **EVERYTHING)
    pair.errors_apart("acl-codes", unknown.but(Operation=0), kafka="closed", klamm="INVALID_REQUEST")
    pair.errors_apart("acl-codes", unknown.but(Operation=99), kafka="NONE", klamm="INVALID_REQUEST")


@every_version("DeleteAcls")
def test_deleting(pair, version):
    for filters in [FILTERS, [], *([it] for it in FILTERS)]:
        pair.ok(create(3, *STORED))
        pair.ok(request("DeleteAcls", version, Filters=filters))
    unknown = request("DeleteAcls", version, Filters=[EVERYTHING | {"Operation": 0}])
    pair.errors_apart("acl-codes", unknown, kafka="closed", klamm="INVALID_REQUEST")
    pair.expect(unknown.but(Filters=[EVERYTHING | {"Operation": 99}]), "INVALID_REQUEST")


def test_how_rules_add_up(pair, topic):
    everything = Rule(ALL, TOPIC, topic.name)
    denial = everything._replace(permission=DENY)
    wide = [{"name": "*"}, {"name": "test-", "pattern": PREFIXED}, {"pattern": PREFIXED}]
    grants = [
        *([everything._replace(operation=it)] for it in range(ALL, ALTER_CONFIGS + 1)),
        *([everything._replace(**it)] for it in [*wide, {"name": "test-"}, {"name": "*", "pattern": PREFIXED}]),
        *([everything, denial._replace(**it)] for it in [*wide, {"operation": READ}, {"operation": DESCRIBE}]),
        *([everything._replace(host=it)] for it in ("127.0.0.1", "127.0.0.2", "127.0.0.0/8", "127.0.0.1/32", "::/0")),
        [everything._replace(host="localhost")],
        [everything, denial._replace(host="127.0.0.0/24", operation=WRITE)],
        [everything, denial._replace(host="10.0.0.0/8")],
        [everything._replace(operation=WRITE, name="test-", pattern=PREFIXED), denial._replace(name="test-")],
        [everything._replace(name="test-", pattern=PREFIXED), denial._replace(name="te", pattern=PREFIXED)],
    ]
    seen = set()
    for user in users_with(pair, *grants):
        reply = user.send(build.metadata(12, topic.name).but(IncludeTopicAuthorizedOperations=True))
        seen.add(reply["Topics"][0]["TopicAuthorizedOperations"])
        user.send(build.describe_configs(4, build.TOPIC, topic.name, ["none"]))
        user.send(build.init_producer(5, None))
    assert len(seen) > 8


@pytest.mark.parametrize(("principal", "permission"), [("User:*", ALLOW), ("User:*", DENY), ("Team:user0", ALLOW)])
def test_rules_about_everyone(pair, topic, principal, permission):
    shared = Rule(DESCRIBE, TOPIC, topic.name, permission=permission, principal=principal)
    for user in [pair, *users_with(pair, [shared], [Rule(READ, TOPIC, topic.name)])]:
        user.send(build.metadata(12, topic.name))
