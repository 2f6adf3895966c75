//! The requests that the tools send: the versions they speak, and where a reply has its error.

use std::ops::RangeInclusive;

use crate::protocol::Request;
use crate::protocol::messages::{
    add_offsets_to_txn::AddOffsetsToTxnRequest, add_partitions_to_txn::AddPartitionsToTxnRequest,
    add_raft_voter::AddRaftVoterRequest,
    alter_partition_reassignments::AlterPartitionReassignmentsRequest,
    consumer_group_describe::ConsumerGroupDescribeRequest, create_topics::CreateTopicsRequest,
    delete_groups::DeleteGroupsRequest, delete_topics::DeleteTopicsRequest,
    describe_cluster::DescribeClusterRequest, describe_configs::DescribeConfigsRequest,
    describe_groups::DescribeGroupsRequest, describe_producers::DescribeProducersRequest,
    describe_quorum::DescribeQuorumRequest, describe_transactions::DescribeTransactionsRequest,
    elect_leaders::ElectLeadersRequest, end_txn::EndTxnRequest, fetch::FetchRequest,
    find_coordinator::FindCoordinatorRequest, heartbeat::HeartbeatRequest,
    init_producer_id::InitProducerIdRequest, join_group::JoinGroupRequest,
    leave_group::LeaveGroupRequest, list_groups::ListGroupsRequest,
    list_offsets::ListOffsetsRequest,
    list_partition_reassignments::ListPartitionReassignmentsRequest, metadata::MetadataRequest,
    offset_commit::OffsetCommitRequest, offset_fetch::OffsetFetchRequest, produce::ProduceRequest,
    remove_raft_voter::RemoveRaftVoterRequest, share_acknowledge::ShareAcknowledgeRequest,
    share_fetch::ShareFetchRequest, share_group_heartbeat::ShareGroupHeartbeatRequest,
    sync_group::SyncGroupRequest, txn_offset_commit::TxnOffsetCommitRequest,
    unregister_broker::UnregisterBrokerRequest,
};
use crate::types::{ErrorCode, TxnProtocol};

pub trait Call: Request {
    /// A client chooses the transaction protocol by the versions of its requests.
    fn versions(protocol: TxnProtocol) -> RangeInclusive<i16>;

    fn error(response: &Self::Response) -> ErrorCode;
}

macro_rules! calls {
    ($($request:ty: V1 $v1:expr, V2 $v2:expr, |$response:pat_param| $errors:expr;)*) => {$(
        impl Call for $request {
            fn versions(protocol: TxnProtocol) -> RangeInclusive<i16> {
                match protocol {
                    TxnProtocol::V1 => $v1,
                    TxnProtocol::V2 => $v2,
                }
            }

            fn error($response: &Self::Response) -> ErrorCode {
                first_cause($errors)
            }
        }
    )*};
}

// Each range ends before the version that names topics by id.
calls! {
    MetadataRequest: V1 4..=12, V2 4..=12, |reply| reply.topics.iter().map(|it| it.error_code);
    FindCoordinatorRequest: V1 1..=3, V2 1..=3, |reply| [reply.error_code];
    CreateTopicsRequest: V1 2..=7, V2 2..=7, |reply| reply.topics.iter().map(|it| it.error_code);
    DeleteTopicsRequest: V1 1..=5, V2 1..=5, |reply| reply.responses.iter().map(|it| it.error_code);
    InitProducerIdRequest: V1 0..=4, V2 4..=5, |reply| [reply.error_code];
    AddPartitionsToTxnRequest: V1 0..=3, V2 0..=3, |reply| (reply.results_by_topic_v3_and_below.iter())
        .flat_map(|topic| &topic.results_by_partition)
        .map(|it| it.partition_error_code);
    // Each partition has its own outcome, and the producer resends only what failed.
    ProduceRequest: V1 3..=11, V2 12..=12, |_| [];
    EndTxnRequest: V1 0..=4, V2 5..=5, |reply| [reply.error_code];
    AddOffsetsToTxnRequest: V1 0..=4, V2 0..=4, |reply| [reply.error_code];
    TxnOffsetCommitRequest: V1 0..=4, V2 5..=5, |reply| (reply.topics.iter())
        .flat_map(|topic| &topic.partitions)
        .map(|it| it.error_code);
    OffsetFetchRequest: V1 2..=7, V2 2..=7, |reply| (reply.topics.iter())
        .flat_map(|topic| &topic.partitions)
        .map(|it| it.error_code)
        .chain([reply.error_code]);
    FetchRequest: V1 4..=12, V2 4..=12, |reply| (reply.responses.iter())
        .flat_map(|topic| &topic.partitions)
        .map(|it| it.error_code)
        .chain([reply.error_code]);
    ListOffsetsRequest: V1 2..=7, V2 2..=7, |reply| (reply.topics.iter())
        .flat_map(|topic| &topic.partitions)
        .map(|it| it.error_code);
    DescribeConfigsRequest: V1 1..=4, V2 1..=4, |reply| reply.results.iter().map(|it| it.error_code);
    DescribeTransactionsRequest: V1 0..=0, V2 0..=0, |reply| (reply.transaction_states.iter())
        .map(|it| it.error_code);
    DescribeProducersRequest: V1 0..=0, V2 0..=0, |reply| (reply.topics.iter())
        .flat_map(|topic| &topic.partitions)
        .map(|it| it.error_code);
    ListGroupsRequest: V1 0..=5, V2 0..=5, |reply| [reply.error_code];
    // From version 6, an unknown group is an error and not the state Dead.
    DescribeGroupsRequest: V1 0..=5, V2 0..=5, |reply| reply.groups.iter().map(|it| it.error_code);
    ConsumerGroupDescribeRequest: V1 0..=1, V2 0..=1, |reply| reply.groups.iter().map(|it| it.error_code);
    DeleteGroupsRequest: V1 0..=2, V2 0..=2, |reply| reply.results.iter().map(|it| it.error_code);
    JoinGroupRequest: V1 2..=7, V2 2..=7, |reply| [reply.error_code];
    SyncGroupRequest: V1 0..=4, V2 0..=4, |reply| [reply.error_code];
    HeartbeatRequest: V1 0..=4, V2 0..=4, |reply| [reply.error_code];
    LeaveGroupRequest: V1 0..=4, V2 0..=4, |reply| [reply.error_code];
    OffsetCommitRequest: V1 2..=8, V2 2..=8, |reply| (reply.topics.iter())
        .flat_map(|topic| &topic.partitions)
        .map(|it| it.error_code);
    ShareGroupHeartbeatRequest: V1 1..=1, V2 1..=1, |reply| [reply.error_code];
    ShareFetchRequest: V1 1..=2, V2 1..=2, |reply| [reply.error_code];
    ShareAcknowledgeRequest: V1 1..=2, V2 1..=2, |reply| (reply.responses.iter())
        .flat_map(|topic| &topic.partitions)
        .map(|it| it.error_code)
        .chain([reply.error_code]);
    DescribeClusterRequest: V1 0..=2, V2 0..=2, |reply| [reply.error_code];
    UnregisterBrokerRequest: V1 0..=0, V2 0..=0, |reply| [reply.error_code];
    DescribeQuorumRequest: V1 0..=2, V2 0..=2, |reply| (reply.topics.iter())
        .flat_map(|topic| &topic.partitions)
        .map(|it| it.error_code)
        .chain([reply.error_code]);
    AddRaftVoterRequest: V1 0..=1, V2 0..=1, |reply| [reply.error_code];
    RemoveRaftVoterRequest: V1 0..=0, V2 0..=0, |reply| [reply.error_code];
    // In these, too, each partition has its own outcome.
    ElectLeadersRequest: V1 1..=2, V2 1..=2, |reply| [reply.error_code];
    AlterPartitionReassignmentsRequest: V1 0..=1, V2 0..=1, |reply| [reply.error_code];
    ListPartitionReassignmentsRequest: V1 0..=0, V2 0..=0, |reply| [reply.error_code];
}

fn first_cause(codes: impl IntoIterator<Item = ErrorCode>) -> ErrorCode {
    let errors = codes.into_iter().filter(|code| code.is_error());
    let cause = errors.min_by_key(|code| *code == ErrorCode::OPERATION_NOT_ATTEMPTED);
    cause.unwrap_or(ErrorCode::NONE)
}
