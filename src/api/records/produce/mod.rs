//! Produce: checks each batch, verifies transactional writes, and appends to all partitions at once.

mod check;

use std::cell::LazyCell;
use std::ops::RangeInclusive;

use self::check::{Checked, Checker};
use crate::api::nodes::{Node, Nodes};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::lookup::{TopicKey, find_partition};
use crate::broker::verification::{Target, TxnWrite, verify};
use crate::events::Cause;
use crate::partition::{Acks, Append, Appended, DescribePartition, Origin};
use crate::protocol::messages::fetch::LeaderIdAndEpoch;
use crate::protocol::messages::produce::*;
use crate::record::{Batch, Rejection};
use crate::security;
use crate::types::{
    Answer, ApiError, ApiResult, ErrorCode, LeaderEpoch, Offset, Operation, PartitionId, Text,
    Timestamp, TopicId, TopicPartition, TxnProtocol,
};

/// Lower versions are advertised, as by Kafka 4, because older librdkafka stops compressing without them.
pub const LOWEST_USABLE_VERSION: i16 = 3;
const STORAGE_ERROR_SINCE: i16 = 4;
const ABORTABLE_SINCE: i16 = 11;
const V2_SINCE: i16 = 12;

impl Api for ProduceRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=13;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        let id = self.transactional_id.as_deref();
        match id.filter(|_| context.access.is_restricted() && has_transactional_batch(self)) {
            Some(id) => {
                (context.access).require(Operation::Write, security::Target::TransactionalId(id))
            }
            None => Ok(()),
        }
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> ProduceResponse {
        start(self, broker, context)
            .await
            .finish(broker, context)
            .await
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> ProduceResponse {
        let of_partition = |partition: &PartitionProduceData| PartitionProduceResponse {
            index: partition.index,
            error_code,
            base_offset: Offset::NONE,
            ..Default::default()
        };
        let of_topic = |topic: &TopicProduceData| TopicProduceResponse {
            name: topic.name.clone(),
            topic_id: topic.topic_id,
            partition_responses: topic.partition_data.iter().map(of_partition).collect(),
        };
        ProduceResponse {
            responses: self.topic_data.iter().map(of_topic).collect(),
            ..Default::default()
        }
    }

    fn transactional_id(&self) -> Option<&Text> {
        self.transactional_id.as_ref()
    }

    fn written_partitions(&self, broker: &impl Broker) -> Vec<TopicPartition> {
        let image = broker.metadata();
        let named = (self.topic_data.iter())
            .flat_map(|topic| topic.partition_data.iter().map(move |it| (topic, it.index)));
        let existing = named.filter_map(|(topic, index)| {
            let key = TopicKey::new(topic.topic_id != TopicId::ZERO, &topic.name, topic.topic_id);
            let (topic, _) = find_partition(&image, key, index, LeaderEpoch::NONE).ok()?;
            Some(TopicPartition::new(topic.name.clone(), index))
        });
        existing.collect()
    }

    fn first_error(response: &ProduceResponse) -> ErrorCode {
        let results = (response.responses.iter()).flat_map(|it| &it.partition_responses);
        let mut codes = results.map(|it| it.error_code);
        codes.find(|code| code.is_error()).unwrap_or_default()
    }
}

fn has_transactional_batch(request: &ProduceRequest) -> bool {
    let mut partitions = request.topic_data.iter().flat_map(|it| &it.partition_data);
    partitions.any(|data| {
        let first = Batch::split_from(&mut data.records.clone().into_received());
        first.is_ok_and(|batch| batch.header.is_transactional())
    })
}

/// A request whose appends are in their mailboxes.
pub struct Committing {
    response: ProduceResponse,
    /// One for each partition of `response`.
    appends: Vec<Result<Appending, Rejection>>,
    /// In a cluster, when to stop waiting for the followers.
    deadline: Option<Timestamp>,
}

/// A write that got as far as its partition.
struct Appending {
    id: PartitionId,
    answer: Result<Answer<Appended>, Rejection>,
}

pub async fn start(request: ProduceRequest, broker: &impl Broker, context: &Context) -> Committing {
    let response = request.refuse(context, ErrorCode::NONE);
    let mut checker = Checker::new(broker, context, request.acks);
    let mut writes = Vec::new();
    for mut topic in request.topic_data {
        for partition in std::mem::take(&mut topic.partition_data) {
            writes.push(checker.check(&topic, partition).await);
        }
    }
    verify_transaction(broker, context, request.transactional_id, &mut writes).await;

    let append = |write: Checked| Appending {
        id: write.id,
        answer: write.batch.map(|batch| {
            let append = Append {
                batch,
                origin: Origin::Client,
                acks: match request.acks {
                    0 => Acks::Written,
                    1 => Acks::Leader,
                    _ => Acks::All,
                },
                defers_sync: false,
                guard: write.guard,
            };
            broker.ask_partition(write.id, append)
        }),
    };
    Committing {
        response,
        appends: writes.into_iter().map(|it| it.map(append)).collect(),
        deadline: (request.acks == -1 && broker.member().is_some())
            .then(|| broker.now() + request.timeout_ms.into()),
    }
}

impl Committing {
    pub async fn finish(mut self, broker: &impl Broker, context: &Context) -> ProduceResponse {
        let (nodes, mut endpoints) = (LazyCell::new(|| Nodes::new(broker, context)), Vec::new());
        let topics = self.response.responses.iter_mut();
        let results = topics.flat_map(|topic| &mut topic.partition_responses);
        for (result, append) in results.zip(self.appends) {
            let Appending { id, answer } = match append {
                Ok(appending) => appending,
                Err(rejection) => {
                    reject(result, rejection, context.version);
                    continue;
                }
            };
            let outcome = match (answer, self.deadline) {
                (Ok(answer), None) => answer.await.map_err(Rejection::from),
                (Ok(answer), Some(deadline)) => {
                    let answered = Box::pin(broker.within(deadline - broker.now(), answer)).await;
                    let timed_out = || Err(ErrorCode::REQUEST_TIMED_OUT.into());
                    answered.unwrap_or_else(timed_out).map_err(Rejection::from)
                }
                (Err(rejection), _) => Err(rejection),
            };
            match outcome {
                Ok(appended) => {
                    result.base_offset = appended.base_offset;
                    result.log_start_offset = appended.log_start_offset;
                    result.log_append_time_ms = appended.append_time;
                }
                Err(rejection) => {
                    reject(result, rejection, context.version);
                    result.log_start_offset = log_start_after(result.error_code, broker, id).await;
                    if let Some((leader_id, leader_epoch)) =
                        nodes.hint(id, result.error_code, &mut endpoints)
                    {
                        result.current_leader = LeaderIdAndEpoch {
                            leader_id,
                            leader_epoch,
                        };
                    }
                }
            }
        }
        self.response.node_endpoints = endpoints.into_iter().map(Node::into_endpoint).collect();
        self.response
    }
}

/// By it a refused producer can tell whether its earlier records were deleted. Kafka leaves it out
/// for a batch that is too large or damaged.
async fn log_start_after(code: ErrorCode, broker: &impl Broker, id: PartitionId) -> Offset {
    if matches!(
        code,
        ErrorCode::MESSAGE_TOO_LARGE
            | ErrorCode::RECORD_LIST_TOO_LARGE
            | ErrorCode::CORRUPT_MESSAGE
            | ErrorCode::NOT_LEADER_OR_FOLLOWER
    ) {
        return Offset::NONE;
    }
    let described = broker.ask_partition(id, DescribePartition).await;
    described.map_or(Offset::NONE, |it| it.log_start_offset)
}

/// Gives each transactional write its guard, or turns it into a rejection.
async fn verify_transaction(
    broker: &impl Broker,
    context: &Context,
    transactional_id: Option<Text>,
    writes: &mut [Result<Checked, Rejection>],
) {
    let is_transactional = |write: &&Checked| write.header.is_transactional();
    let transactional = || writes.iter().flatten().filter(is_transactional);
    let Some(producer) = transactional().next().map(|it| it.header.producer) else {
        return;
    };
    let verdicts = match transactional_id {
        Some(transactional_id) if transactional().all(|it| it.header.producer == producer) => {
            let write = TxnWrite {
                transactional_id,
                producer,
                protocol: TxnProtocol::of_request(context.version, V2_SINCE),
                cause: Cause::Produce,
                client: context.client.clone(),
            };
            let target = |write: &Checked| Target {
                id: write.id,
                name: write.name.clone(),
                first_sequence: write.header.base_sequence,
            };
            verify(broker, &write, transactional().map(target).collect()).await
        }
        named => {
            let refusal = match named {
                Some(_) => ErrorCode::INVALID_PRODUCER_ID_MAPPING
                    .because("the request holds transactional batches of several producers"),
                None => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
                    .because("the request holds a transactional batch but no transactional id"),
            };
            return writes.fill_with(|| Err(refusal.clone().into()));
        }
    };
    let writes = writes.iter_mut();
    let writes = writes.filter(|write| write.as_ref().is_ok_and(|it| is_transactional(&it)));
    for (write, verdict) in writes.zip(verdicts) {
        match (verdict, &mut *write) {
            (Ok(guard), Ok(checked)) => checked.guard = guard,
            (Ok(_), Err(_)) => {}
            (Err(refusal), Ok(checked)) if refusal.code == ErrorCode::NOT_LEADER_OR_FOLLOWER => {
                checked.batch = Err(refusal.into());
            }
            (Err(refusal), _) => *write = Err(for_producers(refusal, context.version).into()),
        }
    }
}

/// Rewords a coordinator's error as one that a producer of this version expects from a partition.
fn for_producers(refusal: ApiError, version: i16) -> ApiError {
    let code = match refusal.code {
        ErrorCode::TRANSACTION_ABORTABLE if version < ABORTABLE_SINCE => {
            ErrorCode::INVALID_TXN_STATE
        }
        ErrorCode::CONCURRENT_TRANSACTIONS if version >= V2_SINCE => return refusal,
        ErrorCode::CONCURRENT_TRANSACTIONS
        | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
        | ErrorCode::COORDINATOR_NOT_AVAILABLE
        | ErrorCode::NOT_COORDINATOR => {
            let reason = format!("the transaction cannot be verified yet: {refusal}");
            return ErrorCode::NOT_ENOUGH_REPLICAS.because(reason);
        }
        code => code,
    };
    ApiError { code, ..refusal }
}

fn reject(result: &mut PartitionProduceResponse, rejection: Rejection, version: i16) {
    result.error_code = match rejection.refusal.code {
        ErrorCode::KAFKA_STORAGE_ERROR if version < STORAGE_ERROR_SINCE => {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
        }
        code => code,
    };
    result.error_message = rejection.refusal.reason;
    let entry = |(batch_index, fault): (i32, String)| BatchIndexAndErrorMessage {
        batch_index,
        batch_index_error_message: Some(fault.into()),
    };
    result.record_errors = rejection.record_errors.into_iter().map(entry).collect();
}
