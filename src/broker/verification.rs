//! Makes sure that a transactional write will get a marker, before it is appended.
//!
//! The partition issues a guard, the coordinator is asked, and the append then shows the guard.
//! A marker that lands in between voids it, so a late write cannot open a transaction that nobody ends.

use super::node::Broker;
use super::transactions::ask_txn_coordinator_with_retry;
use crate::coordinator::transaction::{AddPartitions, Caller, VerifyPartitions};
use crate::events::Cause;
use crate::partition::{BeginVerification, VerificationGuard};
use crate::types::{
    ApiError, ApiResult, Client, ErrorCode, PartitionId, Producer, Text, TopicPartition,
    TxnProtocol,
};

pub struct TxnWrite {
    pub transactional_id: Text,
    pub producer: Producer,
    pub protocol: TxnProtocol,
    pub cause: Cause,
    pub client: Client,
}

/// One partition of a write.
pub struct Target {
    pub id: PartitionId,
    pub name: TopicPartition,
    pub first_sequence: i32,
}

/// Under V1 checks that each target is in the transaction; under V2 adds it. The results are in order.
pub async fn verify(
    broker: &impl Broker,
    write: &TxnWrite,
    targets: Vec<Target>,
) -> Vec<ApiResult<Option<VerificationGuard>>> {
    let (producer, protocol) = (write.producer, write.protocol);
    if protocol == TxnProtocol::V1 && !broker.config().transaction_partition_verification_enable {
        return vec![Ok(None); targets.len()];
    }
    let begin = |target: &Target| {
        let begin = BeginVerification {
            producer,
            sequence: target.first_sequence,
            protocol,
        };
        broker.ask_partition(target.id, begin)
    };
    let mut guards = Vec::with_capacity(targets.len());
    for answer in targets.iter().map(begin).collect::<Vec<_>>() {
        guards.push(answer.await);
    }

    let is_new = |guard: &ApiResult<Option<VerificationGuard>>| matches!(guard, Ok(Some(_)));
    let new = targets.into_iter().zip(&guards).filter(|it| is_new(it.1));
    let partitions: Vec<_> = new.map(|(target, _)| target.name).collect();
    if partitions.is_empty() {
        return guards;
    }
    let verdicts = ask_coordinator(broker, write, partitions).await;
    for (guard, verdict) in guards.iter_mut().filter(|it| is_new(it)).zip(verdicts) {
        if let Err(refusal) = verdict {
            *guard = Err(as_partition_error(refusal, guard));
        }
    }
    guards
}

/// For a coordinator's write, which goes to one partition and has no sequence.
pub async fn verify_one(
    broker: &impl Broker,
    write: &TxnWrite,
    partition: &TopicPartition,
) -> ApiResult<Option<VerificationGuard>> {
    let id = broker.metadata().partition_id(partition);
    let target = Target {
        id: id.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?,
        name: partition.clone(),
        first_sequence: 0,
    };
    verify(broker, write, vec![target]).await.remove(0)
}

async fn ask_coordinator(
    broker: &impl Broker,
    write: &TxnWrite,
    partitions: Vec<TopicPartition>,
) -> Vec<ApiResult<()>> {
    let (id, count) = (&write.transactional_id, partitions.len());
    let caller = Caller {
        transactional_id: id.clone(),
        producer: write.producer,
        request: write.cause,
        client: write.client.clone(),
    };
    let for_all = match write.protocol {
        TxnProtocol::V1 => {
            match ask_txn_coordinator_with_retry(
                broker,
                Some(id),
                VerifyPartitions { caller, partitions },
            )
            .await
            {
                Ok(each) => return each,
                Err(refusal) => Err(refusal),
            }
        }
        protocol @ TxnProtocol::V2 => {
            let add = AddPartitions {
                caller,
                partitions,
                protocol,
            };
            ask_txn_coordinator_with_retry(broker, Some(id), add).await
        }
    };
    vec![for_all; count]
}

/// A write is never told PRODUCER_FENCED: after a timeout its producer can still recover.
fn as_partition_error(
    mut refusal: ApiError,
    guard: &ApiResult<Option<VerificationGuard>>,
) -> ApiError {
    if refusal.code == ErrorCode::PRODUCER_FENCED || *guard == Ok(Some(VerificationGuard::FENCED)) {
        refusal.code = ErrorCode::INVALID_PRODUCER_EPOCH;
    }
    refusal
}
