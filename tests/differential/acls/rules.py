"""ACLs, and the users that cases give them to."""

from typing import NamedTuple

from differential import steps
from differential.batches import Fields
from differential.build import newest
from differential.pair import Pair

ANY, MATCH, LITERAL, PREFIXED = 1, 2, 3, 4
DENY, ALLOW = 2, 3
TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID = 2, 3, 4, 5
ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, CLUSTER_ACTION = range(2, 10)
DESCRIBE_CONFIGS, ALTER_CONFIGS, IDEMPOTENT_WRITE = range(10, 13)

USERS = [f"user{number}" for number in range(32)]
EVERYTHING: Fields = {
    **{f"{name}Filter": None for name in ("ResourceName", "Principal", "Host")},
    **dict.fromkeys(("ResourceTypeFilter", "PatternTypeFilter", "Operation", "PermissionType"), ANY),
}


class Rule(NamedTuple):
    operation: int
    kind: int
    name: str = "kafka-cluster"
    pattern: int = LITERAL
    permission: int = ALLOW
    host: str = "*"
    principal: str | None = None

    def creation(self, user: str = USERS[0]) -> Fields:
        return {
            "ResourceType": self.kind,
            "ResourceName": self.name,
            "ResourcePatternType": self.pattern,
            "Principal": f"User:{user}" if self.principal is None else self.principal,
            "Host": self.host,
            "Operation": self.operation,
            "PermissionType": self.permission,
        }


def users_with(pair: Pair, *grants: list[Rule]) -> list[Pair]:
    """For each list of rules, the brokers as a user sees them who has those and no others."""
    users = list(zip(USERS[: len(grants)], grants, strict=True))
    pair.ok(newest("CreateAcls", Creations=[rule.creation(user) for user, rules in users for rule in rules]))
    steps.settle_metadata(pair)
    return [pair.as_user(user) for user, _ in users]
