"""Pairs the ids that each broker makes up. Cases use Kafka's, and Klamm is sent its own in their place."""

from typing import Any

from differential.codec import NO_TOPIC_ID

# The kind of id that each field holds.
KINDS = {
    "ProducerId": "producer",
    "V3AndBelowProducerId": "producer",
    "ProducerIdFilters": "producer",
    "TopicId": "topic",
    "MemberId": "member",
    "Leader": "member",
    "ClusterId": "cluster",
    "SessionId": "session",
}
_ABSENT: dict[str, set[object]] = {
    "producer": {-1},
    "topic": {NO_TOPIC_ID},
    "member": {"", None},
    "cluster": {"", None},
    "session": {0},
}


class Ids:
    def __init__(self) -> None:
        self._of_klamm: dict[tuple[str, Any], Any] = {}
        self._of_kafka: dict[tuple[str, Any], Any] = {}

    def match(self, kind: str, kafka: Any, klamm: Any) -> bool:
        """Whether two ids stand for the same thing. Two that are both new do from now on."""
        if _ABSENT[kind] & {kafka, klamm}:
            return bool(kafka == klamm)
        if (kind, kafka) not in self._of_klamm and (kind, klamm) not in self._of_kafka:
            self._of_klamm[kind, kafka], self._of_kafka[kind, klamm] = klamm, kafka
        return bool(self._of_klamm.get((kind, kafka)) == klamm)

    def for_klamm(self, value: Any, kind: str | None = None) -> Any:
        """A request in Klamm's ids. An id that a case made up is the same for both."""
        if isinstance(value, dict):
            return {name: self.for_klamm(inner, KINDS.get(name)) for name, inner in value.items()}
        if isinstance(value, list):
            return [self.for_klamm(inner, kind) for inner in value]
        if kind is None or self.match(kind, value, value):
            return value
        return self._of_klamm.get((kind, value), value)

    def shared_name(self, kind: str, value: Any, *, from_klamm: bool) -> Any:
        """Kafka's name for an id that has been paired."""
        if from_klamm:
            return self._of_kafka.get((kind, value))
        return value if (kind, value) in self._of_klamm else None
