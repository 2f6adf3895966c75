"""With `allow.everyone.if.no.acl.found`, an ACL for anyone closes what it covers."""

import pytest

from differential import build
from differential.acls.rules import ALL, CLUSTER, DENY, DESCRIBE, GROUP, PREFIXED, READ, TOPIC, Rule, users_with
from differential.acls.settings import SETTINGS

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def brokers(start_brokers):
    with start_brokers(SETTINGS | {"allow.everyone.if.no.acl.found": "true"}, "SASL_PLAINTEXT") as running:
        yield running


@pytest.mark.parametrize(
    ("rule", "errors"),
    [
        (Rule(READ, GROUP, "*"), ()),
        (Rule(READ, TOPIC, "test-"), ()),
        (Rule(READ, TOPIC, "test-z", PREFIXED), ()),
        (Rule(READ, TOPIC, "test-", PREFIXED), ("TOPIC_AUTHORIZATION_FAILED",)),
        (Rule(READ, TOPIC, "*"), ("TOPIC_AUTHORIZATION_FAILED",)),
        (Rule(ALL, TOPIC, "*", permission=DENY), ("TOPIC_AUTHORIZATION_FAILED",)),
    ],
)
def test_another_users_acl(pair, topic, rule, errors):
    owner, bystander = users_with(pair, [rule, Rule(DESCRIBE, CLUSTER)], [])
    describe = build.metadata(12, topic.name).but(IncludeTopicAuthorizedOperations=True)
    bystander.expect(describe, *errors)
    for user in (owner, bystander):
        user.send(describe)
        user.send(build.init_producer(5, None))
