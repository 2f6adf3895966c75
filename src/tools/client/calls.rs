//! The requests that experiments send: the versions they speak, and where a reply has its error.

use std::ops::RangeInclusive;

use crate::protocol::Request;
use crate::protocol::messages::{
    add_offsets_to_txn::AddOffsetsToTxnRequest, add_partitions_to_txn::AddPartitionsToTxnRequest,
    create_topics::CreateTopicsRequest, delete_topics::DeleteTopicsRequest, end_txn::EndTxnRequest,
    fetch::FetchRequest, find_coordinator::FindCoordinatorRequest,
    init_producer_id::InitProducerIdRequest, metadata::MetadataRequest,
    offset_fetch::OffsetFetchRequest, produce::ProduceRequest,
    txn_offset_commit::TxnOffsetCommitRequest,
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
    OffsetFetchRequest: V1 7..=7, V2 7..=7, |reply| (reply.topics.iter())
        .flat_map(|topic| &topic.partitions)
        .map(|it| it.error_code)
        .chain([reply.error_code]);
    FetchRequest: V1 4..=12, V2 4..=12, |reply| (reply.responses.iter())
        .flat_map(|topic| &topic.partitions)
        .map(|it| it.error_code)
        .chain([reply.error_code]);
}

fn first_cause(codes: impl IntoIterator<Item = ErrorCode>) -> ErrorCode {
    let errors = codes.into_iter().filter(|code| code.is_error());
    let cause = errors.min_by_key(|code| *code == ErrorCode::OPERATION_NOT_ATTEMPTED);
    cause.unwrap_or(ErrorCode::NONE)
}
