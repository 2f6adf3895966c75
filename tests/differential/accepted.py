"""The accepted differences that any reply may show. One that takes a particular request is met in a case."""

from collections.abc import Callable

from differential import page
from differential.batches import Fields


def accepted(name: str) -> str:
    """Every allowance passes through here, so that none exists without its line in the manual."""
    assert name in page.accepted_differences(), f"docs/compatibility.md does not list the difference `{name}`"
    return name


# By a field's name or its whole path.
UNCOMPARED = {
    "ErrorMessage": accepted("texts"),
    "BatchIndexErrorMessage": accepted("texts"),
    "AcknowledgeErrorMessage": accepted("texts"),
    "StatusDetail": accepted("texts"),
    "EndpointInformationEpoch": accepted("endpoint-epoch"),
    "Documentation": accepted("texts"),
    "ApiVersions.FinalizedFeaturesEpoch": accepted("metadata-log"),
    "DescribeQuorum.Topics.Partitions.LeaderEpoch": accepted("metadata-log"),
    "DescribeQuorum.Topics.Partitions.HighWatermark": accepted("metadata-log"),
    "DescribeQuorum.Topics.Partitions.CurrentVoters.LogEndOffset": accepted("metadata-log"),
    "DescribeQuorum.Nodes.Listeners": accepted("controller-listener"),
    "DescribeLogDirs.Results.LogDir": accepted("disk"),
    "DescribeLogDirs.Results.UsableBytes": accepted("disk"),
}


def _drop_aborted_past_the_records(reply: Fields) -> None:
    for topic in reply["Responses"]:
        for partition in topic["Partitions"]:
            if aborted := partition["AbortedTransactions"]:
                whole = [it for it in partition["Records"] if "BaseOffset" in it]
                last = whole[-1]["BaseOffset"] + whole[-1]["LastOffsetDelta"] if whole else -1
                partition["AbortedTransactions"] = [it for it in aborted if it["FirstOffset"] <= last]


def _join_acquired_ranges(reply: Fields) -> None:
    for partition in (it for topic in reply["Responses"] for it in topic["Partitions"]):
        joined: list[Fields] = []
        for it in partition["AcquiredRecords"]:
            last = joined[-1] if joined else None
            if last and (last["LastOffset"] + 1, last["DeliveryCount"]) == (it["FirstOffset"], it["DeliveryCount"]):
                last["LastOffset"] = it["LastOffset"]
            else:
                joined.append(it)
        partition["AcquiredRecords"] = joined


# What is taken out of both brokers' replies to an API.
TRIMMED: dict[str, tuple[str, Callable[[Fields], None]]] = {
    "Fetch": (accepted("aborted-list"), _drop_aborted_past_the_records),
    "ShareFetch": (accepted("acquired-ranges"), _join_acquired_ranges),
}
