//! AddPartitionsToTxn: clients send v0 to v3. Later versions are the brokers' own, and carry
//! several transactions, each to be added or only verified.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use futures_util::future::join_all;

use super::common::{caller, code_for, is_another_topic};
use crate::api::{Api, Context};
use crate::broker::{Broker, ask_txn_coordinator_with_retry};
use crate::coordinator::transaction::{AddPartitions, VerifyPartitions};
use crate::events::Cause;
use crate::protocol::messages::add_partitions_to_txn::*;
use crate::security::Target;
use crate::types::{
    ApiResult, ErrorCode, Operation, Producer, Text, TopicPartition, TxnProtocol, code_of, internal,
};

const BATCHED_SINCE: i16 = 4;

impl Api for AddPartitionsToTxnRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        let id = Target::TransactionalId(&self.v3_and_below_transactional_id);
        match context.version {
            BATCHED_SINCE.. => (context.access).require(Operation::ClusterAction, Target::Cluster),
            _ => context.access.require(Operation::Write, id),
        }
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> AddPartitionsToTxnResponse {
        let mut response = AddPartitionsToTxnResponse::default();
        if context.version < BATCHED_SINCE {
            let only = AddPartitionsToTxnTransaction {
                transactional_id: self.v3_and_below_transactional_id,
                producer_id: self.v3_and_below_producer_id,
                producer_epoch: self.v3_and_below_producer_epoch,
                verify_only: false,
                topics: self.v3_and_below_topics,
            };
            let codes = add(&only, broker, context).await;
            response.results_by_topic_v3_and_below = results(&only.topics, codes);
        }
        // Side by side, so that they share a sync and a round trip to the followers.
        let added = join_all(self.transactions.iter().map(|it| add(it, broker, context))).await;
        for (transaction, codes) in self.transactions.into_iter().zip(added) {
            let result = AddPartitionsToTxnResult {
                topic_results: results(&transaction.topics, codes),
                transactional_id: transaction.transactional_id,
            };
            response.results_by_transaction.push(result);
        }
        response
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> AddPartitionsToTxnResponse {
        let codes = std::iter::repeat(error_code);
        AddPartitionsToTxnResponse {
            error_code,
            results_by_topic_v3_and_below: results(&self.v3_and_below_topics, codes),
            ..Default::default()
        }
    }

    fn transactional_id(&self) -> Option<&Text> {
        Some(&self.v3_and_below_transactional_id)
    }

    fn first_error(response: &AddPartitionsToTxnResponse) -> ErrorCode {
        let topics = response.results_by_topic_v3_and_below.iter();
        let results = topics.flat_map(|topic| &topic.results_by_partition);
        let mut codes = results.map(|it| it.partition_error_code);
        codes.find(|code| code.is_error()).unwrap_or_default()
    }
}

/// One code for each partition, in order.
async fn add(
    transaction: &AddPartitionsToTxnTransaction,
    broker: &impl Broker,
    context: &Context,
) -> Vec<ErrorCode> {
    let named = transaction.topics.iter().flat_map(|topic| {
        let indexes = topic.partitions.iter();
        indexes.map(|index| TopicPartition::new(topic.name.clone(), *index))
    });
    let partitions: Vec<_> = named.collect();
    let image = broker.metadata();
    let others =
        (transaction.topics.iter()).filter(|it| is_another_topic(&image, &it.name, it.topic_id));
    let others = BTreeSet::from_iter(others.map(|it| &it.name));
    let fault = |partition: &TopicPartition| {
        if context.version < BATCHED_SINCE {
            let denial = context
                .access
                .require(Operation::Write, Target::Topic(&partition.topic));
            if denial.is_err() || internal::is_internal(&partition.topic) {
                return Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
            }
        }
        let is_missing =
            image.partition_id(partition).is_none() || others.contains(&partition.topic);
        is_missing.then_some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    };
    if partitions.iter().any(|it| fault(it).is_some()) {
        let code = |partition| fault(partition).unwrap_or(ErrorCode::OPERATION_NOT_ATTEMPTED);
        return partitions.iter().map(code).collect();
    }

    let (id, count) = (&transaction.transactional_id, partitions.len());
    let producer = Producer::new(transaction.producer_id, transaction.producer_epoch);
    let caller = caller(context, Cause::AddPartitionsToTxn, id, producer);
    let outcome = if transaction.verify_only {
        match ask_txn_coordinator_with_retry(
            broker,
            Some(id),
            VerifyPartitions { caller, partitions },
        )
        .await
        {
            Ok(each) => return each.iter().map(code_of).collect(),
            Err(refusal) => Err(refusal),
        }
    } else {
        let add = AddPartitions {
            caller,
            partitions,
            protocol: TxnProtocol::of_request(context.version, BATCHED_SINCE),
        };
        ask_txn_coordinator_with_retry(broker, Some(id), add).await
    };
    vec![code_for(&outcome, context, 2); count]
}

fn results(
    topics: &[AddPartitionsToTxnTopic],
    codes: impl IntoIterator<Item = ErrorCode>,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let mut codes = codes.into_iter();
    let result = |(index, code): (&i32, ErrorCode)| AddPartitionsToTxnPartitionResult {
        partition_index: *index,
        partition_error_code: code,
    };
    let of_topic = |topic: &AddPartitionsToTxnTopic| AddPartitionsToTxnTopicResult {
        name: topic.name.clone(),
        results_by_partition: topic
            .partitions
            .iter()
            .zip(&mut codes)
            .map(result)
            .collect(),
    };
    topics.iter().map(of_topic).collect()
}
