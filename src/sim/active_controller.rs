//! The controller's machine as a quorum would drive it, if every write were committed at once.

use std::sync::Arc;

use super::START;
use crate::config::{Config, ProcessRole};
use crate::controller::{Activate, Controller, ControllerEffect, Probe};
use crate::coordinator::runtime::{Effect, Records, Written};
use crate::events::Events;
use crate::metadata::{MetadataImage, Record};
use crate::record::Batch;
use crate::types::{
    Answer, ApiResult, ErrorCode, Handle, LeaderEpoch, Machine, Offset, Reply, Timestamp,
};

pub const EPOCH: LeaderEpoch = LeaderEpoch(1);

pub struct ActiveController {
    pub machine: Controller,
    pub now: Timestamp,
    pub log: Vec<Batch>,
    /// Those that it has asked for, and that nobody has taken yet.
    pub probes: Vec<Probe>,
}

impl ActiveController {
    /// `bootstrap` may be empty.
    pub fn new(settings: &[(&str, &str)], bootstrap: Vec<Record>) -> Self {
        let mut config = Config::from_pairs(settings).unwrap();
        config.process_roles = vec![ProcessRole::Controller];
        let (config, rng) = (Arc::new(config), fastrand::Rng::with_seed(1));
        let mut controller = Self {
            machine: Controller::new(config.clone(), Events::default(), rng),
            now: START,
            log: Vec::new(),
            probes: Vec::new(),
        };
        controller.activate(MetadataImage::new(config), bootstrap);
        controller
    }

    /// As a successor would that has `image`. Records after it are lost.
    pub fn activate(&mut self, image: MetadataImage, bootstrap: Vec<Record>) {
        self.log.retain(|it| it.header.base_offset <= image.offset);
        let activation = Activate {
            image: Arc::new(image),
            epoch: EPOCH,
            bootstrap,
        };
        self.ask(activation).unwrap();
    }

    pub fn image(&self) -> MetadataImage {
        Arc::unwrap_or_clone(self.machine.shard(0).expect("it is active").image())
    }

    pub fn end_offset(&self) -> Offset {
        (self.log.last()).map_or(Offset(0), |it| it.header.next_offset())
    }

    /// Writes what no request would, as if another controller had been active in between.
    pub fn append(&mut self, records: &[Record]) {
        let mut image = self.image();
        records.iter().for_each(|it| image.apply(it).unwrap());
        self.push(Record::batch(records, self.now));
        image.offset = self.end_offset() - 1;
        self.activate(image, Vec::new());
    }

    /// Commits nothing.
    pub fn send<M>(&mut self, message: M) -> Answer<<Controller as Handle<M>>::Output>
    where
        Controller: Handle<M>,
    {
        let (reply, answer) = Reply::channel(ErrorCode::UNKNOWN_SERVER_ERROR);
        self.machine.handle(message, reply, self.now);
        answer
    }

    pub fn ask<M>(&mut self, message: M) -> ApiResult<<Controller as Handle<M>>::Output>
    where
        Controller: Handle<M>,
    {
        let mut answer = self.send(message);
        self.commit();
        answer.peek().expect("all is committed")
    }

    /// Wakes it at each deadline up to `until`, and commits nothing.
    pub fn pass_time(&mut self, until: Timestamp) {
        while let Some(deadline) = self.machine.next_deadline().filter(|it| *it <= until) {
            self.now = self.now.max(deadline);
            self.machine.on_deadline(self.now);
        }
        self.now = until;
    }

    pub fn commit(&mut self) {
        while let Some(effect) = self.machine.next_effect() {
            match effect {
                Effect::Write(shard, sequence, write) => {
                    let Records::Append(append) = write.records else {
                        panic!("a controller writes no markers");
                    };
                    self.push(append.batch);
                    let outcome = Ok(());
                    self.send(Written {
                        shard,
                        sequence,
                        outcome,
                    });
                }
                Effect::Other(ControllerEffect::Probe(probe)) => self.probes.push(probe),
                _ => panic!("a quorum's controller neither loads nor publishes"),
            }
        }
    }

    fn push(&mut self, mut batch: Batch) {
        (batch.header.base_offset, batch.header.leader_epoch) = (self.end_offset(), EPOCH);
        self.log.push(batch);
    }
}
