//! TxnOffsetCommit v0-6: offsets that take effect with their transaction's COMMIT marker.
//!
//! From v3 it names the consumer, so that a zombie is fenced (KIP-447). From v5 it adds the group's
//! partition to the transaction itself (KIP-890). From v6 topics go by id.

use std::ops::RangeInclusive;

use crate::api::groups::common::{find_partition, take_found, unknown_first};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::lookup::TopicKey;
use crate::broker::topic_creation::ensure_internal_topic;
use crate::broker::verification::{TxnWrite, verify_one};
use crate::coordinator::group::{Claim, CommitOffsets, InTransaction, OffsetToCommit};
use crate::events::Cause;
use crate::protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitResponse, TxnOffsetCommitResponsePartition,
    TxnOffsetCommitResponseTopic,
};
use crate::security::Target;
use crate::types::{
    ApiResult, ErrorCode, Operation, Producer, Text, TopicPartition, TxnProtocol, internal,
};

const ABORTABLE_SINCE: i16 = 4;
const V2_SINCE: i16 = 5;
const TOPIC_IDS_SINCE: i16 = 6;

impl Api for TxnOffsetCommitRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(
            Operation::Write,
            Target::TransactionalId(&self.transactional_id),
        )?;
        context
            .access
            .require(Operation::Read, Target::Group(&self.group_id))
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> TxnOffsetCommitResponse {
        let (image, version) = (&broker.metadata(), context.version);
        let (offsets, codes) = take_found(self.topics.iter().flat_map(|topic| {
            let key = TopicKey::new(version >= TOPIC_IDS_SINCE, &topic.name, topic.topic_id);
            topic.partitions.iter().map(move |given| {
                let found = find_partition(image, context, key, given.partition_index);
                found.map(|partition| OffsetToCommit {
                    partition,
                    offset: given.committed_offset,
                    leader_epoch: given.committed_leader_epoch,
                    metadata: given.committed_metadata.clone().unwrap_or_default(),
                })
            })
        }));
        let answer = match offsets.is_empty() {
            true => Ok(Vec::new()),
            false => commit(&self, offsets, broker, context).await,
        };
        let answer = answer.map_err(|refusal| known_in(version, refusal.code));
        respond(&self, codes.fill(answer))
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> TxnOffsetCommitResponse {
        respond(self, || code)
    }

    fn transactional_id(&self) -> Option<&Text> {
        Some(&self.transactional_id)
    }

    fn first_error(response: &TxnOffsetCommitResponse) -> ErrorCode {
        let results = response.topics.iter().flat_map(|topic| &topic.partitions);
        let mut codes = results.map(|it| it.error_code);
        codes.find(|code| code.is_error()).unwrap_or_default()
    }
}

async fn commit(
    request: &TxnOffsetCommitRequest,
    offsets: Vec<OffsetToCommit>,
    broker: &impl Broker,
    context: &Context,
) -> ApiResult<Vec<ErrorCode>> {
    ensure_internal_topic(broker, internal::OFFSETS).await?;
    let image = broker.metadata();
    let topic = (image.topic(internal::OFFSETS)).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
    let index = internal::partition_for(&request.group_id, topic.partition_count());
    let write = TxnWrite {
        transactional_id: request.transactional_id.clone(),
        producer: Producer::new(request.producer_id, request.producer_epoch),
        protocol: TxnProtocol::of_request(context.version, V2_SINCE),
        cause: Cause::TxnOffsetCommit,
        client: context.client.clone(),
    };
    let partition = TopicPartition::new(topic.name.clone(), index);
    let guard = verify_one(broker, &write, &partition).await?;
    let commit = CommitOffsets {
        group_id: request.group_id.clone(),
        claim: Claim {
            member_id: request.member_id.clone(),
            instance_id: request.group_instance_id.clone(),
            epoch: request.generation_id_or_member_epoch,
        },
        offsets,
        retention_ms: None,
        knows_member_epochs: true,
        transaction: Some(InTransaction {
            transactional_id: write.transactional_id,
            producer: write.producer,
            guard,
            client: context.client.clone(),
        }),
    };
    broker.ask_group_coordinator(commit).await
}

/// The nearest error that a client of `version` handles.
fn known_in(version: i16, code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::TRANSACTION_ABORTABLE if version < ABORTABLE_SINCE => {
            ErrorCode::INVALID_TXN_STATE
        }
        ErrorCode::CONCURRENT_TRANSACTIONS if version < V2_SINCE => {
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        }
        ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::STALE_MEMBER_EPOCH
            if version < TOPIC_IDS_SINCE =>
        {
            ErrorCode::ILLEGAL_GENERATION
        }
        ErrorCode::KAFKA_STORAGE_ERROR => ErrorCode::COORDINATOR_NOT_AVAILABLE,
        code => code,
    }
}

fn respond(
    request: &TxnOffsetCommitRequest,
    mut next_code: impl FnMut() -> ErrorCode,
) -> TxnOffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter();
        let partitions = partitions.map(|partition| TxnOffsetCommitResponsePartition {
            partition_index: partition.partition_index,
            error_code: next_code(),
        });
        TxnOffsetCommitResponseTopic {
            name: topic.name.clone(),
            topic_id: topic.topic_id,
            partitions: partitions.collect(),
        }
    });
    TxnOffsetCommitResponse {
        throttle_time_ms: 0,
        topics: unknown_first(topics, |it| &mut it.partitions, |it| it.error_code),
    }
}
