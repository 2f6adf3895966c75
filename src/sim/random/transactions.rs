//! Plays a transactional producer, under either protocol, with all its bad habits.

use std::rc::Rc;

use futures_util::future::join;

use super::history::*;
use super::producer::{Sender, Within, init, some_places};
use super::registers::{GROUP, begin_update, finish_update};
use super::world::World;
use crate::protocol::messages::add_offsets_to_txn::*;
use crate::protocol::messages::add_partitions_to_txn::*;
use crate::protocol::messages::end_txn::*;
use crate::protocol::messages::txn_offset_commit::*;
use crate::sim::client::init_request;
use crate::types::TxnProtocol::{V1, V2};
use crate::types::{ErrorCode, Offset, Producer, Text, TxnProtocol, TxnResult};

/// A rival is a second task with the same `name`, which comes and goes.
pub async fn run_transactions(world: Rc<World>, name: &'static str, is_rival: bool) {
    let protocol = world.pick(&[V1, V2]);
    let mut claim = Producer::NONE;
    while world.is_busy.get() {
        world.sleep(0..if is_rival { 200 } else { 10 }).await;
        let timeout_ms = world.pick(&[30, 100, 300]);
        let Some(mut session) = Session::open(&world, name, protocol, claim, timeout_ms).await
        else {
            claim = Producer::NONE;
            continue;
        };
        while world.is_busy.get() && session.transact().await.is_some() && !is_rival {
            world.sleep(0..5).await;
        }
        claim = world.pick(&[session.sender.producer, Producer::NONE]);
    }
}

/// Whether one transaction can write to every partition and commit.
pub async fn commit_everywhere(world: &Rc<World>, name: &str) -> Option<()> {
    let protocol = world.pick(&[V1, V2]);
    let mut session = Session::open(world, name, protocol, Producer::NONE, 10_000).await?;
    let within = session.begin();
    session.write(&within, &PLACES).await?;
    session.send_offset(&within).await?;
    session.end(&within, TxnResult::Commit).await
}

/// What follows one InitProducerId. Its methods give `None` when it should be abandoned.
struct Session<'a> {
    world: &'a Rc<World>,
    name: Text,
    protocol: TxnProtocol,
    sender: Sender,
}

impl<'a> Session<'a> {
    async fn open(
        world: &'a Rc<World>,
        name: &str,
        protocol: TxnProtocol,
        claim: Producer,
        timeout_ms: i32,
    ) -> Option<Self> {
        let mut request = init_request(Some(name), claim);
        request.transaction_timeout_ms = timeout_ms * world.time_scale() as i32;
        Some(Self {
            world,
            name: name.into(),
            protocol,
            sender: Sender::new(init(world, &request).await?),
        })
    }

    async fn transact(&mut self) -> Option<()> {
        let (world, places) = (self.world, some_places(self.world).await);
        let within = self.begin();
        if world.chance(15) {
            return self.abort_in_mid_write(&within, &places).await;
        }
        if self.work(&within, &places).await.is_none() {
            self.end(&within, TxnResult::Abort).await;
            return None;
        }
        match world.below(20) {
            0 => None,
            1..=5 => self.end(&within, TxnResult::Abort).await,
            _ => self.end(&within, TxnResult::Commit).await,
        }
    }

    async fn work(&mut self, within: &Within, places: &[Place]) -> Option<()> {
        let world = self.world;
        self.write(within, places).await?;
        if world.chance(4) {
            world.sleep(20..120).await;
        }
        if world.chance(40) {
            self.write(within, &some_places(world).await).await?;
        }
        if world.chance(40) {
            self.send_offset(within).await?;
        }
        Some(())
    }

    async fn abort_in_mid_write(&mut self, within: &Within, places: &[Place]) -> Option<()> {
        let world = self.world;
        self.add_partitions(places).await?;
        let write = self.sender.prepare(world, places, Some(within));
        let abort = async {
            world.sleep(0..3).await;
            self.end(within, TxnResult::Abort).await
        };
        let (is_acked, ended) = join(write.send(world), abort).await;
        ended.filter(|()| is_acked && world.chance(50))
    }

    fn begin(&self) -> Within {
        let transactions = &mut self.world.history.borrow_mut().transactions;
        let (id, name, protocol) = (transactions.len(), self.name.clone(), self.protocol);
        let producer = self.sender.producer;
        (self.world).note(format_args!(
            "transaction {id} of {name}, {producer}, {protocol:?}"
        ));
        transactions.push(Transaction {
            producer,
            protocol,
            began: self.world.turn(),
            end_request: None,
            commit_asked: NEVER,
            is_commit_acked: false,
        });
        Within { id, name, protocol }
    }

    async fn write(&mut self, within: &Within, places: &[Place]) -> Option<()> {
        self.add_partitions(places).await?;
        let write = self.sender.prepare(self.world, places, Some(within));
        write.send(self.world).await.then_some(())
    }

    async fn add_partitions(&self, places: &[Place]) -> Option<()> {
        if self.protocol == V2 {
            return Some(());
        }
        let topic = |place: &Place| AddPartitionsToTxnTopic {
            name: place.0.name().into(),
            partitions: vec![place.1],
            ..Default::default()
        };
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.name.clone(),
            v3_and_below_producer_id: self.sender.producer.id,
            v3_and_below_producer_epoch: self.sender.producer.epoch,
            v3_and_below_topics: places.iter().map(topic).collect(),
            ..Default::default()
        };
        let code_of = |response: &AddPartitionsToTxnResponse| {
            response.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        };
        let added = (self.world).insist(3, &request, self.world.flight(), code_of);
        added.await.map(drop)
    }

    async fn send_offset(&self, within: &Within) -> Option<()> {
        let (world, Producer { id, epoch }) = (self.world, self.sender.producer);
        if self.protocol == V1 {
            let request = AddOffsetsToTxnRequest {
                transactional_id: self.name.clone(),
                producer_id: id,
                producer_epoch: epoch,
                group_id: GROUP.into(),
            };
            (world.insist(3, &request, world.flight(), |it| it.error_code)).await?;
        }
        let partition_index = world.pick(&[0, 1]);
        let (update, flight) =
            begin_update(world, Register::Offset(partition_index), Some(within.id));
        let request = TxnOffsetCommitRequest {
            transactional_id: self.name.clone(),
            group_id: GROUP.into(),
            producer_id: id,
            producer_epoch: epoch,
            topics: vec![TxnOffsetCommitRequestTopic {
                name: Topic::Kept.name().into(),
                partitions: vec![TxnOffsetCommitRequestPartition {
                    partition_index,
                    committed_offset: Offset(update as i64),
                    ..Default::default()
                }],
                ..Default::default()
            }],
            ..Default::default()
        };
        let code_of =
            |it: &TxnOffsetCommitResponse| -> ErrorCode { it.topics[0].partitions[0].error_code };
        world
            .insist(self.version(), &request, flight, code_of)
            .await?;
        finish_update(world, update);
        Some(())
    }

    async fn end(&mut self, within: &Within, result: TxnResult) -> Option<()> {
        let (world, flight) = (self.world, self.world.flight());
        let committed = result == TxnResult::Commit;
        {
            let transaction = &mut world.history.borrow_mut().transactions[within.id];
            transaction.end_request = Some(flight.span.clone());
            transaction.commit_asked = if committed { world.turn() } else { NEVER };
        }
        let request = EndTxnRequest {
            transactional_id: self.name.clone(),
            producer_id: self.sender.producer.id,
            producer_epoch: self.sender.producer.epoch,
            committed,
        };
        let ended = (world.insist(self.version(), &request, flight, |it| it.error_code)).await?;
        world.history.borrow_mut().transactions[within.id].is_commit_acked = committed;
        if self.protocol == V2 {
            self.sender = Sender::new(Producer::new(ended.producer_id, ended.producer_epoch));
        }
        Some(())
    }

    /// Of EndTxn and of TxnOffsetCommit.
    fn version(&self) -> i16 {
        match self.protocol {
            V1 => 4,
            V2 => 5,
        }
    }
}
