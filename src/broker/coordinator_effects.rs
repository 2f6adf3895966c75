//! Carries out the effects of the coordinators and the controller. An effect's completion goes back
//! as a message, whose answer nobody waits for.

use std::convert::Infallible;

use futures_util::future::Either;
use futures_util::{FutureExt, TryFutureExt};

use super::cluster::allocate_producer_ids;
use super::fault_points::pass_fault_point;
use super::marker_channel::write_markers;
use super::metadata_publisher::publish;
use super::node::{Broker, Driven, Message, Node};
use super::quorum::probe_broker;
use crate::controller::{AllocateProducerIds, ControllerEffect, MetadataShard};
use crate::coordinator::group::{GroupShard, ManyReplies};
use crate::coordinator::runtime::{
    Effect, Loaded, Records, Runtime, Shard, ShardId, Written, load,
};
use crate::coordinator::share::ShareShard;
use crate::coordinator::transaction::{
    self, FaultPointPassed, MarkersWritten, ProducerIdsAllocated, TxnEffect, TxnShard,
};
use crate::partition::{ReadLog, RetryOnNoSpace, WriteTxnMarker};
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Text};

/// What a node must know of a coordinator beyond what the runtime asks for.
pub trait Coordinator: Shard<Shared: Unpin, Pending: Unpin, Effect: Unpin> + Unpin {
    fn mailbox<B: Broker>(node: &Node<B>) -> &B::Mailbox<Runtime<Self>>;

    fn carry_out(effect: Self::Effect, broker: &impl Broker);

    fn transactional_id(_effect: &Effect<Self>) -> Option<Text> {
        None
    }
}

impl Coordinator for TxnShard {
    fn mailbox<B: Broker>(node: &Node<B>) -> &B::Mailbox<Runtime<Self>> {
        &node.transactions
    }

    fn transactional_id(effect: &Effect<Self>) -> Option<Text> {
        transaction::transactional_id_of(effect)
    }

    fn carry_out(effect: TxnEffect, broker: &impl Broker) {
        let owner = broker.clone();
        match effect {
            TxnEffect::WriteTxnMarkers(transaction, marker, partitions) => {
                let written = write_markers(broker, marker, &partitions);
                broker.spawn(async move {
                    let codes = written.await;
                    owner.ask_txn_coordinator(MarkersWritten { transaction, codes });
                });
            }
            TxnEffect::PassFaultPoint(transaction, point, subject) => broker.spawn(async move {
                pass_fault_point(&owner, point, &subject).await;
                owner.ask_txn_coordinator(FaultPointPassed(transaction, point));
            }),
            TxnEffect::AllocateProducerIds => broker.spawn(async move {
                let block = match owner.member() {
                    Some(_) => allocate_producer_ids(&owner).await,
                    None => owner.ask_controller(AllocateProducerIds(None)).await,
                };
                owner.ask_txn_coordinator(ProducerIdsAllocated(block));
            }),
        }
    }
}

impl Coordinator for GroupShard {
    fn mailbox<B: Broker>(node: &Node<B>) -> &B::Mailbox<Runtime<Self>> {
        &node.groups
    }

    fn carry_out(ManyReplies { written, replies }: ManyReplies, broker: &impl Broker) {
        let owner = broker.clone();
        broker.spawn(async move {
            let outcome = written.await;
            for (index, reply) in replies.into_iter().enumerate() {
                if index % ManyReplies::PER_TURN == 0 {
                    owner.sleep_ms(1).await;
                }
                reply(outcome.clone());
            }
        });
    }
}

impl Coordinator for ShareShard {
    fn mailbox<B: Broker>(node: &Node<B>) -> &B::Mailbox<Runtime<Self>> {
        &node.shares
    }

    fn carry_out(effect: Infallible, _: &impl Broker) {
        match effect {}
    }
}

impl Coordinator for MetadataShard {
    fn mailbox<B: Broker>(node: &Node<B>) -> &B::Mailbox<Runtime<Self>> {
        &node.controller
    }

    fn carry_out(effect: ControllerEffect, broker: &impl Broker) {
        match effect {
            ControllerEffect::Publish(change) => publish(broker, change),
            ControllerEffect::Probe(probe) => probe_broker(broker, probe),
        }
    }
}

impl<S: Coordinator> Driven for Runtime<S> {
    fn transactional_id(effect: &Effect<S>) -> Option<Text> {
        S::transactional_id(effect)
    }

    fn carry_out(&self, effect: Effect<S>, broker: &impl Broker) {
        let owner = broker.clone();
        match effect {
            Effect::Load(id, shard) => {
                let log = broker.ask_partition(id.partition, ReadLog(id.epoch));
                broker.spawn(async move {
                    let (log, now) = (log.await, owner.now());
                    let loaded = owner.offload(move || load(shard, log, now)).await;
                    complete::<S, _, _>(&owner, Loaded(id, loaded));
                });
            }
            Effect::Write(shard, sequence, write) => {
                let written = match write.fault_point {
                    None => Either::Left(append::<S, _>(broker, shard, write.records)),
                    Some(fault_point) => {
                        let (owner, records) = (owner.clone(), write.records);
                        let delayed = async move {
                            pass_fault_point(&owner, fault_point.0, &fault_point.1).await;
                            append::<S, _>(&owner, shard, records).await
                        };
                        Either::Right(delayed.boxed_local())
                    }
                };
                broker.spawn(async move {
                    let outcome = written.await;
                    let written = Written {
                        shard,
                        sequence,
                        outcome,
                    };
                    complete::<S, _, _>(&owner, written);
                });
            }
            Effect::Other(effect) => S::carry_out(effect, broker),
        }
    }
}

fn append<S: Shard, B: Broker>(
    broker: &B,
    shard: ShardId,
    records: Records,
) -> impl Future<Output = ApiResult<()>> + use<S, B> {
    let partition = shard.partition;
    match (records, broker.quorum()) {
        // Such a node's only shard is the controller's.
        (Records::Append(append), Some(quorum)) => {
            Either::Right(quorum.write(shard.epoch, append.batch))
        }
        (Records::Append(append), None) => {
            let appended = match S::APPLIES_BEFORE_COMMIT {
                true => broker.ask_partition(partition, RetryOnNoSpace(append)),
                false => broker.ask_partition(partition, append),
            };
            Either::Left(appended.map_ok(drop))
        }
        (Records::Marker(marker), _) => {
            let message = RetryOnNoSpace(WriteTxnMarker(marker));
            Either::Right(broker.ask_partition(partition, message))
        }
    }
}

/// Sends the completion of an effect.
fn complete<S: Coordinator, M: Message, B: Broker>(broker: &B, completion: M)
where
    Runtime<S>: Handle<M>,
{
    let (reply, _) = Reply::channel(ErrorCode::NONE);
    B::send::<Runtime<S>, M>(S::mailbox(broker.node()), completion, reply);
}
