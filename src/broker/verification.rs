//! Makes sure that a transactional write will get a marker, before it is appended.
//!
//! The partition issues a guard, the coordinator is asked, and the append then shows the guard.
//! A marker that lands in between voids it, so a late write cannot open a transaction that nobody ends.

use super::cluster::verify_at;
use super::node::Broker;
use super::transactions::ask_txn_coordinator_with_retry;
use crate::coordinator::transaction::{AddPartitions, Caller, VerifyPartitions};
use crate::events::Cause;
use crate::metadata::records::NO_LEADER;
use crate::partition::{BeginVerification, VerificationGuard};
use crate::types::{
    ApiError, ApiResult, Client, ErrorCode, PartitionId, Producer, Text, TopicPartition,
    TxnProtocol, internal,
};

const FIRST_BACKOFF_MS: i64 = 1;
const BACKOFF_MAX_MS: i64 = 20;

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
    let verdicts = match remote_coordinator(broker, &write.transactional_id) {
        Some(node_id) => Box::pin(ask_other_broker(broker, node_id, write, partitions)).await,
        None => ask_coordinator(broker, write, partitions).await,
    };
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
    let verdict = verify(broker, write, vec![target]).await.remove(0);
    verdict.map_err(|refusal| match refusal.code {
        ErrorCode::NOT_LEADER_OR_FOLLOWER => ErrorCode::NOT_COORDINATOR.into(),
        _ => refusal,
    })
}

fn remote_coordinator(broker: &impl Broker, transactional_id: &str) -> Option<i32> {
    broker.member()?;
    let image = broker.metadata();
    let leader = image
        .partition_for(internal::TRANSACTIONS, transactional_id)?
        .leader;
    (leader != broker.config().node_id && leader != NO_LEADER).then_some(leader)
}

/// Kafka's coordinator does not hold a request while the previous transaction ends, so it is asked again.
async fn ask_other_broker(
    broker: &impl Broker,
    node_id: i32,
    write: &TxnWrite,
    partitions: Vec<TopicPartition>,
) -> Vec<ApiResult<()>> {
    let deadline = broker.now() + broker.config().transaction_wait_ms.into();
    let mut backoff_ms = FIRST_BACKOFF_MS;
    let codes = loop {
        let transaction = (write.transactional_id.clone(), write.producer);
        let asked = verify_at(
            broker,
            node_id,
            transaction,
            write.protocol,
            partitions.clone(),
        );
        let codes = asked
            .await
            .unwrap_or_else(|it| vec![it.code; partitions.len()]);
        if !codes.contains(&ErrorCode::CONCURRENT_TRANSACTIONS) || broker.now() >= deadline {
            break codes;
        }
        broker.sleep_ms(backoff_ms).await;
        backoff_ms = (2 * backoff_ms).min(BACKOFF_MAX_MS);
    };
    let verdict = |code| match code {
        ErrorCode::NONE => Ok(()),
        // It cannot be reached, or has yet to learn of a topic.
        ErrorCode::NETWORK_EXCEPTION
        | ErrorCode::OPERATION_NOT_ATTEMPTED
        | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
            Err(ErrorCode::COORDINATOR_NOT_AVAILABLE.because(format!("broker {node_id}: {code}")))
        }
        code => Err(code.into()),
    };
    codes.into_iter().map(verdict).collect()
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
