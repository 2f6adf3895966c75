use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, ProducerEpoch, ProducerId, Text, TopicId};

request!(TxnOffsetCommit: TxnOffsetCommitRequest => TxnOffsetCommitResponse, flexible since 3);

wire! {
    pub struct TxnOffsetCommitRequest {
        transactional_id: Text,
        group_id: Text,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        generation_id_or_member_epoch: i32 [since 3] = -1,
        member_id: Text [since 3],
        group_instance_id: Option<Text> [since 3],
        topics: Vec<TxnOffsetCommitRequestTopic>,
    }

    pub struct TxnOffsetCommitRequestTopic {
        name: Text [until 5],
        topic_id: TopicId [since 6],
        partitions: Vec<TxnOffsetCommitRequestPartition>,
    }

    pub struct TxnOffsetCommitRequestPartition {
        partition_index: i32,
        committed_offset: Offset,
        committed_leader_epoch: LeaderEpoch [since 2] = LeaderEpoch::NONE,
        committed_metadata: Option<Text>,
    }

    pub struct TxnOffsetCommitResponse {
        throttle_time_ms: i32,
        topics: Vec<TxnOffsetCommitResponseTopic>,
    }

    pub struct TxnOffsetCommitResponseTopic {
        name: Text [until 5],
        topic_id: TopicId [since 6],
        partitions: Vec<TxnOffsetCommitResponsePartition>,
    }

    pub struct TxnOffsetCommitResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
