//! How a fault rule fails some partitions of a request, for each API that has a result for each.

use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::Request;
use crate::protocol::messages::{
    add_partitions_to_txn::*, alter_partition_reassignments::*, delete_records::*,
    describe_producers::*, describe_topic_partitions::DescribeTopicPartitionsRequest,
    elect_leaders::*, fetch, list_offsets::*, metadata::MetadataRequest, offset_commit::*,
    offset_delete::*, offset_fetch::*, offset_for_leader_epoch::*, produce, txn_offset_commit::*,
    write_txn_markers::*,
};
use crate::types::{ErrorCode, Offset, Text, TopicId};

/// An error for one partition, or for every partition of a topic.
pub struct Failure {
    pub topic: Text,
    /// `None` if there is no such topic.
    pub topic_id: Option<TopicId>,
    pub partition: Option<i32>,
    pub code: ErrorCode,
}

impl Failure {
    pub fn covers(&self, index: i32) -> bool {
        self.partition.is_none_or(|it| it == index)
    }
}

/// Takes the failed partitions out of the request, and gives them their error in the reply.
pub type Fail<R> = fn(&mut R, &mut <R as Request>::Response, &Failure);

/// A topic of a request or a reply, with its list of partitions.
trait Topic {
    type Partition;

    fn named(failure: &Failure) -> Self;
    fn is_of(&self, failure: &Failure) -> bool;
    fn partitions(&mut self) -> &mut Vec<Self::Partition>;
    fn index(partition: &Self::Partition) -> i32;
}

macro_rules! topics {
    ($($topic:ty { $name:ident $(or $id:ident)?, $list:ident: $partition:ty $(where $index:ident)? })*) => {$(
        impl Topic for $topic {
            type Partition = $partition;

            fn named(failure: &Failure) -> Self {
                Self {
                    $name: failure.topic.clone(),
                    $($id: failure.topic_id.unwrap_or_default(),)?
                    $list: Vec::new(),
                }
            }

            fn is_of(&self, failure: &Failure) -> bool {
                self.$name == failure.topic $(|| Some(self.$id) == failure.topic_id)?
            }

            fn partitions(&mut self) -> &mut Vec<$partition> {
                &mut self.$list
            }

            fn index(partition: &$partition) -> i32 {
                (*partition)$(.$index)?
            }
        }
    )*};
}

topics! {
    AddPartitionsToTxnTopic { name or topic_id, partitions: i32 }
    AddPartitionsToTxnTopicResult { name, results_by_partition: AddPartitionsToTxnPartitionResult where partition_index }
    ReassignableTopic { name, partitions: ReassignablePartition where partition_index }
    ReassignableTopicResponse { name, partitions: ReassignablePartitionResponse where partition_index }
    DeleteRecordsTopic { name, partitions: DeleteRecordsPartition where partition_index }
    DeleteRecordsTopicResult { name, partitions: DeleteRecordsPartitionResult where partition_index }
    TopicRequest { name, partition_indexes: i32 }
    TopicResponse { name, partitions: PartitionResponse where partition_index }
    TopicPartitions { topic, partitions: i32 }
    ReplicaElectionResult { topic, partition_result: PartitionResult where partition_id }
    fetch::FetchTopic { topic or topic_id, partitions: fetch::FetchPartition where partition }
    fetch::FetchableTopicResponse { topic or topic_id, partitions: fetch::PartitionData where partition_index }
    ListOffsetsTopic { name, partitions: ListOffsetsPartition where partition_index }
    ListOffsetsTopicResponse { name, partitions: ListOffsetsPartitionResponse where partition_index }
    OffsetCommitRequestTopic { name or topic_id, partitions: OffsetCommitRequestPartition where partition_index }
    OffsetCommitResponseTopic { name or topic_id, partitions: OffsetCommitResponsePartition where partition_index }
    OffsetDeleteRequestTopic { name, partitions: OffsetDeleteRequestPartition where partition_index }
    OffsetDeleteResponseTopic { name, partitions: OffsetDeleteResponsePartition where partition_index }
    OffsetFetchRequestTopic { name or topic_id, partition_indexes: i32 }
    OffsetFetchResponseTopic { name or topic_id, partitions: OffsetFetchResponsePartition where partition_index }
    OffsetForLeaderTopic { topic, partitions: OffsetForLeaderPartition where partition }
    OffsetForLeaderTopicResult { topic, partitions: EpochEndOffset where partition }
    produce::TopicProduceData { name or topic_id, partition_data: produce::PartitionProduceData where index }
    produce::TopicProduceResponse { name or topic_id, partition_responses: produce::PartitionProduceResponse where index }
    TxnOffsetCommitRequestTopic { name or topic_id, partitions: TxnOffsetCommitRequestPartition where partition_index }
    TxnOffsetCommitResponseTopic { name or topic_id, partitions: TxnOffsetCommitResponsePartition where partition_index }
    WritableTxnMarkerTopic { name or topic_id, partition_indexes: i32 }
    WritableTxnMarkerTopicResult { name, partitions: WritableTxnMarkerPartitionResult where partition_index }
}

/// Removes the failed partitions, and returns their indexes.
fn take<T: Topic>(topics: &mut [T], failure: &Failure) -> BTreeSet<i32> {
    let mut indexes = BTreeSet::new();
    for topic in topics.iter_mut().filter(|it| it.is_of(failure)) {
        let failed = (topic.partitions()).extract_if(.., |it| failure.covers(T::index(it)));
        indexes.extend(failed.map(|it| T::index(&it)));
    }
    indexes
}

/// Moves the failed partitions from what is `asked` to what is `answered`, each as its `result`.
fn fail<T: Topic>(
    asked: &mut [impl Topic],
    answered: &mut Vec<T>,
    failure: &Failure,
    result: impl Fn(i32) -> T::Partition,
) {
    let indexes = take(asked, failure);
    if indexes.is_empty() {
        return;
    }
    take(answered, failure);
    let found = answered.iter().position(|it| it.is_of(failure));
    let position = found.unwrap_or_else(|| {
        answered.push(T::named(failure));
        answered.len() - 1
    });
    let partitions = answered[position].partitions();
    partitions.extend(indexes.into_iter().map(result));
    partitions.sort_by_key(T::index);
}

/// For an API with one list of topics. The result's other fields are its defaults, unless given.
macro_rules! flat {
    ($asked:ident => $answered:ident, $result:path { $index:ident $(, $field:ident: $value:expr)* }) => {
        |request, response, failure| {
            fail(&mut request.$asked, &mut response.$answered, failure, |index| {
                type Answer = $result;
                #[allow(clippy::needless_update)]
                Answer { $index: index, error_code: failure.code, $($field: $value,)* ..Default::default() }
            })
        }
    };
}

pub const ALTER_PARTITION_REASSIGNMENTS: Fail<AlterPartitionReassignmentsRequest> =
    flat!(topics => responses, ReassignablePartitionResponse { partition_index });
pub const DELETE_RECORDS: Fail<DeleteRecordsRequest> = flat!(topics => topics, DeleteRecordsPartitionResult { partition_index, low_watermark: Offset::NONE });
pub const DESCRIBE_PRODUCERS: Fail<DescribeProducersRequest> =
    flat!(topics => topics, PartitionResponse { partition_index });
pub const LIST_OFFSETS: Fail<ListOffsetsRequest> =
    flat!(topics => topics, ListOffsetsPartitionResponse { partition_index });
pub const OFFSET_COMMIT: Fail<OffsetCommitRequest> =
    flat!(topics => topics, OffsetCommitResponsePartition { partition_index });
pub const OFFSET_DELETE: Fail<OffsetDeleteRequest> =
    flat!(topics => topics, OffsetDeleteResponsePartition { partition_index });
pub const OFFSET_FOR_LEADER_EPOCH: Fail<OffsetForLeaderEpochRequest> =
    flat!(topics => topics, EpochEndOffset { partition });
pub const PRODUCE: Fail<produce::ProduceRequest> = flat!(topic_data => responses, produce::PartitionProduceResponse { index, base_offset: Offset::NONE });
pub const TXN_OFFSET_COMMIT: Fail<TxnOffsetCommitRequest> =
    flat!(topics => topics, TxnOffsetCommitResponsePartition { partition_index });

pub const ADD_PARTITIONS_TO_TXN: Fail<AddPartitionsToTxnRequest> = |request, response, failure| {
    let result = |partition_index| AddPartitionsToTxnPartitionResult {
        partition_index,
        partition_error_code: failure.code,
    };
    let answered = &mut response.results_by_topic_v3_and_below;
    fail(&mut request.v3_and_below_topics, answered, failure, result);
    let results = &mut response.results_by_transaction;
    results.resize_with(request.transactions.len(), Default::default);
    for (asked, answered) in request.transactions.iter_mut().zip(results) {
        answered.transactional_id = asked.transactional_id.clone();
        fail(
            &mut asked.topics,
            &mut answered.topic_results,
            failure,
            result,
        );
    }
};

pub const ELECT_LEADERS: Fail<ElectLeadersRequest> = |request, response, failure| {
    let asked = request.topic_partitions.as_deref_mut().unwrap_or_default();
    let result = |partition_id| PartitionResult {
        partition_id,
        error_code: failure.code,
        error_message: None,
    };
    fail(
        asked,
        &mut response.replica_election_results,
        failure,
        result,
    );
};

pub const FETCH: Fail<fetch::FetchRequest> = |request, response, failure| {
    // An error ends a wait. Within a session the client would not name the partition again, and so
    // escape the rule.
    request.max_wait_ms = 0;
    if request.session_epoch == 0 {
        request.session_epoch = -1;
    }
    response.session_id = 0;
    let result = |partition_index| fetch::PartitionData {
        partition_index,
        error_code: failure.code,
        high_watermark: Offset::NONE,
        ..Default::default()
    };
    fail(
        &mut request.topics,
        &mut response.responses,
        failure,
        result,
    );
};

pub const OFFSET_FETCH: Fail<OffsetFetchRequest> = |request, response, failure| {
    let result = |partition_index| OffsetFetchResponsePartition {
        partition_index,
        committed_offset: Offset::NONE,
        metadata: Some(Text::default()),
        error_code: failure.code,
        ..Default::default()
    };
    let asked = request.topics.as_deref_mut().unwrap_or_default();
    fail(asked, &mut response.topics, failure, result);
    // A group that is named twice is answered once.
    let mut groups: BTreeMap<_, _> = (response.groups.iter_mut())
        .map(|it| (&it.group_id, &mut it.topics))
        .collect();
    for group in &mut request.groups {
        if let (Some(asked), Some(answered)) = (&mut group.topics, groups.remove(&group.group_id)) {
            fail(asked, answered, failure, result);
        }
    }
};

pub const WRITE_TXN_MARKERS: Fail<WriteTxnMarkersRequest> = |request, response, failure| {
    let result = |partition_index| WritableTxnMarkerPartitionResult {
        partition_index,
        error_code: failure.code,
    };
    (response.markers).resize_with(request.markers.len(), Default::default);
    for (asked, answered) in request.markers.iter_mut().zip(&mut response.markers) {
        fail(&mut asked.topics, &mut answered.topics, failure, result);
    }
};

/// For an API that is asked about topics, and describes all their partitions.
macro_rules! described {
    () => {
        |_, response, failure| {
            let topics = response.topics.iter_mut();
            for topic in topics.filter(|it| it.name.as_ref() == Some(&failure.topic)) {
                if failure.partition.is_none() {
                    topic.error_code = failure.code;
                    topic.partitions.clear();
                }
                let partitions = topic.partitions.iter_mut();
                for partition in partitions.filter(|it| failure.covers(it.partition_index)) {
                    partition.error_code = failure.code;
                    if failure.code == ErrorCode::LEADER_NOT_AVAILABLE {
                        partition.leader_id = -1;
                    }
                }
            }
        }
    };
}

pub const DESCRIBE_TOPIC_PARTITIONS: Fail<DescribeTopicPartitionsRequest> = described!();
pub const METADATA: Fail<MetadataRequest> = described!();
