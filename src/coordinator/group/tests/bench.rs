//! A coordinator with a clock and a log, and clients that remember what they are told.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::{Do, Who};
use crate::config::Config;
use crate::coordinator::group::*;
use crate::coordinator::runtime::{self, Loaded, Records, Shard, Written};
use crate::events::Events;
use crate::metadata::records::{PartitionRecord, RemoveTopicRecord, TopicRecord};
use crate::metadata::{MetadataChanged, MetadataImage, Record};
use crate::protocol::messages::consumer_group_heartbeat::*;
use crate::protocol::messages::{heartbeat::*, join_group::*, leave_group::*, sync_group::*};
use crate::record::{Batch, BatchBuilder};
use crate::types::*;

type Effect = runtime::Effect<GroupShard>;

const GROUP: &str = "g";

#[derive(Default)]
struct Memory {
    member_id: Text,
    epoch: i32,
    /// As a leader, the members to assign to.
    members: Vec<Text>,
    assigned: Vec<TopicPartitions>,
}

/// Gives a reply in words, once there is one.
type Awaited = Box<dyn FnMut(&mut Memory, &MetadataImage) -> Option<String>>;

pub struct Bench {
    config: Arc<Config>,
    coordinator: GroupCoordinator,
    image: MetadataImage,
    now: Timestamp,
    log: Vec<Batch>,
    is_stalled: bool,
    failure: Option<ErrorCode>,
    clients: BTreeMap<Who, Memory>,
    awaited: Vec<(Who, Awaited)>,
}

impl Bench {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let mut all = BTreeMap::from([("group.initial.rebalance.delay.ms", "0")]);
        all.extend(settings.iter().copied());
        let config = Arc::new(Config::from_pairs(&Vec::from_iter(all)).unwrap());
        let image = MetadataImage::new(config.clone());
        let mut bench = Self {
            coordinator: load(&config, &image, &[], Timestamp(0)),
            config,
            image,
            now: Timestamp(1_700_000_000_000),
            log: Vec::new(),
            is_stalled: false,
            failure: None,
            clients: BTreeMap::new(),
            awaited: Vec::new(),
        };
        bench.grow(internal::OFFSETS, 1);
        bench.grow("t", 4);
        bench.perform(Do::Flush);
        bench
    }

    pub fn perform(&mut self, action: Do) -> Vec<String> {
        self.start(action);
        while !self.is_stalled
            && let Some(effect) = self.coordinator.next_effect()
        {
            self.write(effect);
        }
        let mut replies = Vec::new();
        self.awaited.retain_mut(|(who, poll)| {
            let words = poll(self.clients.entry(who).or_default(), &self.image);
            let is_awaited = words.is_none();
            replies.extend(words.map(|words| format!("{who} {words}").trim().to_owned()));
            is_awaited
        });
        replies
    }

    fn start(&mut self, action: Do) {
        let group_id = Text::from(GROUP);
        match action {
            Do::Join(who) => self.join(3, who, &["range"]),
            Do::JoinAt(version, who, protocols) => self.join(version, who, protocols),
            Do::Sync(who) => self.sync(who),
            Do::Beat(who) => {
                let claim = self.claim(who);
                let request = HeartbeatRequest {
                    group_id,
                    generation_id: claim.epoch,
                    member_id: claim.member_id,
                    group_instance_id: claim.instance_id,
                };
                self.ask(who, asked(who, 4, request), |_, _, _| "ok".into());
            }
            Do::Leave(who) => {
                let claim = self.claim(who);
                let request = LeaveGroupRequest {
                    group_id,
                    members: vec![MemberIdentity {
                        member_id: claim.member_id,
                        group_instance_id: claim.instance_id,
                        reason: None,
                    }],
                    ..Default::default()
                };
                self.ask(who, asked(who, 5, request), |left, _, _| {
                    codes(left.members.iter().map(|m| m.error_code).collect())
                });
            }
            Do::Subscribe(who, topic) => self.poll(who, |request, _| {
                (request.member_epoch, request.rebalance_timeout_ms) = (0, 30_000);
                request.topic_partitions = Some(Vec::new());
                match topic.contains('*') {
                    true => request.subscribed_topic_regex = Some(topic.into()),
                    false => request.subscribed_topic_names = Some(vec![topic.into()]),
                }
            }),
            Do::Poll(who) => self.poll(who, |_, _| ()),
            Do::Own(who) => self.poll(who, |request, memory| {
                request.topic_partitions = Some(memory.assigned.clone());
            }),
            Do::PollAt(who, epoch) => self.poll(who, |request, _| request.member_epoch = epoch),
            Do::Commit(who, offset) => self.commit(None, who, offset),
            Do::TxnCommit(producer, who, offset) => self.commit(Some(producer), who, offset),
            Do::End(id, result) => {
                let marker = Marker {
                    producer: producer(id),
                    result,
                    coordinator_epoch: 0,
                    protocol: TxnProtocol::V1,
                };
                let partition = 0;
                self.ask("", EndTransaction { partition, marker }, |_, _, _| {
                    "ended".into()
                });
            }
            Do::Fetch => self.ask("", read_all(), |offsets, _, _| {
                let committed = offsets.committed.values().next();
                let words = committed.map_or("none".into(), |value| value.offset.to_string());
                let pending = offsets.pending.values().flatten();
                pending.fold(words, |words, (id, at)| {
                    format!("{words}, {at} pending from {id}")
                })
            }),
            Do::DeleteOffset => {
                let partitions = vec![TopicPartition::new("t", 0)];
                let delete = DeleteOffsets {
                    group_id,
                    partitions,
                };
                self.ask("", delete, |answer, _, _| codes(answer));
            }
            Do::DeleteGroup => self.ask("", DeleteGroup(group_id), |_, _, _| "ok".into()),
            Do::List => self.ask("", ListGroups, |groups, _, _| match &groups[..] {
                [group] => format!("{} {}", group.group_type, group.group_state),
                groups => format!("{} groups", groups.len()),
            }),
            Do::Topic(name, count) => self.grow(name, count),
            Do::DeleteTopic(name) => {
                let topic_id = self.image.topic(name).unwrap().id;
                self.publish([Record::RemoveTopic(RemoveTopicRecord { topic_id })]);
            }
            Do::WaitSeconds(seconds) => {
                let end = self.now + 1000 * seconds;
                while let Some(due) = self.coordinator.next_deadline().filter(|due| *due <= end) {
                    self.coordinator.on_deadline(due);
                }
                self.now = end;
            }
            Do::Stall => self.is_stalled = true,
            Do::Flush => self.is_stalled = false,
            Do::Fail(code) => self.failure = Some(code),
            Do::Restart => {
                let mut whole = load(&self.config, &self.image, &self.log, self.now);
                self.coordinator = load(&self.config, &self.image, &compact(&self.log), self.now);
                assert_eq!(contents(&mut whole), contents(&mut self.coordinator));
                self.is_stalled = false;
            }
        }
    }

    fn ask<M, T: 'static>(
        &mut self,
        who: Who,
        message: M,
        word: impl Fn(T, &mut Memory, &MetadataImage) -> String + 'static,
    ) where
        GroupCoordinator: Handle<M, Output = T>,
    {
        let mut answer = send(&mut self.coordinator, message, self.now);
        let poll = move |memory: &mut Memory, image: &MetadataImage| match answer.peek()? {
            Ok(output) => Some(word(output, memory, image)),
            Err(refusal) => Some(refusal.code.to_string()),
        };
        self.awaited.push((who, Box::new(poll)));
    }

    fn claim(&self, who: Who) -> Claim {
        let memory = self.clients.get(who).filter(|_| !who.is_empty());
        Claim {
            member_id: memory.map(|m| m.member_id.clone()).unwrap_or_default(),
            instance_id: who.split_once('/').map(|(_, instance)| instance.into()),
            epoch: memory.map_or(-1, |memory| memory.epoch),
        }
    }

    fn join(&mut self, version: i16, who: Who, protocols: &[&str]) {
        let claim = self.claim(who);
        let protocols = protocols.iter().map(|&name| JoinGroupRequestProtocol {
            name: name.into(),
            metadata: Bytes::from_static(b"\0\0\0\0\0\x01\0\x01t\xff\xff\xff\xff"),
        });
        let request = JoinGroupRequest {
            group_id: GROUP.into(),
            session_timeout_ms: 10_000,
            rebalance_timeout_ms: 30_000,
            member_id: claim.member_id,
            group_instance_id: claim.instance_id,
            protocol_type: "consumer".into(),
            protocols: protocols.collect(),
            reason: None,
        };
        self.ask(who, asked(who, version, request), |joined, memory, _| {
            (memory.member_id, memory.epoch) = (joined.member_id.clone(), joined.generation_id);
            memory.members = joined.members.into_iter().map(|m| m.member_id).collect();
            let Some(protocol) = joined.protocol_name else {
                return joined.error_code.to_string();
            };
            match (joined.leader == joined.member_id, joined.skip_assignment) {
                (false, _) => format!("follows in {}", memory.epoch),
                (true, true) => format!("still leads {}", memory.epoch),
                (true, false) => format!("leads {} by {protocol}", memory.epoch),
            }
        });
    }

    /// A leader gives each member the first letter of its id, and the generation.
    fn sync(&mut self, who: Who) {
        let claim = self.claim(who);
        let members = self.clients[who].members.iter();
        let assignments = members.map(|id| SyncGroupRequestAssignment {
            member_id: id.clone(),
            assignment: format!("{id:.1}{}", claim.epoch).into(),
        });
        let request = SyncGroupRequest {
            group_id: GROUP.into(),
            generation_id: claim.epoch,
            member_id: claim.member_id.clone(),
            group_instance_id: claim.instance_id.clone(),
            assignments: assignments.collect(),
            ..Default::default()
        };
        self.ask(who, asked(who, 4, request), |synced, _, _| {
            format!("gets {}", synced.assignment.escape_ascii())
        });
    }

    fn poll(&mut self, who: Who, fill: impl FnOnce(&mut ConsumerGroupHeartbeatRequest, &Memory)) {
        let claim = self.claim(who);
        let mut request = ConsumerGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: who.into(),
            member_epoch: claim.epoch,
            instance_id: claim.instance_id,
            ..Default::default()
        };
        fill(&mut request, self.clients.entry(who).or_default());
        self.ask(who, asked(who, 1, request), |beat, memory, image| {
            (memory.member_id, memory.epoch) = (beat.member_id.unwrap(), beat.member_epoch);
            let Some(assignment) = beat.assignment else {
                return format!("at {}", memory.epoch);
            };
            memory.assigned = assignment.topic_partitions;
            let names = memory.assigned.iter().flat_map(|topic| {
                let name = image.topic_by_id(topic.topic_id).map_or("?", |t| &t.name);
                (topic.partitions.iter()).map(move |index| format!("{name}{index}"))
            });
            format!(
                "at {} has [{}]",
                memory.epoch,
                Vec::from_iter(names).join(" ")
            )
        });
    }

    fn commit(&mut self, producer_id: Option<i64>, who: Who, offset: i64) {
        let commit = CommitOffsets {
            group_id: GROUP.into(),
            claim: self.claim(who),
            offsets: vec![OffsetToCommit {
                partition: self.image.topic("t").unwrap().partition_id(0).unwrap(),
                offset: Offset(offset),
                leader_epoch: LeaderEpoch::NONE,
                metadata: Text::default(),
            }],
            retention_ms: None,
            knows_member_epochs: true,
            transaction: producer_id.map(|id| InTransaction {
                transactional_id: "tx".into(),
                producer: producer(id),
                guard: None,
                client: client(who),
            }),
        };
        self.ask(who, commit, |answer, _, _| codes(answer));
    }

    fn grow(&mut self, name: &str, count: i32) {
        let known = self.image.topic(name);
        let (topic_id, from) = match known {
            Some(topic) => (topic.id, topic.partition_count()),
            None => (TopicId(Uuid((self.image.offset.0 + 9) as u128)), 0),
        };
        let name = name.into();
        let created = (from == 0).then_some(Record::Topic(TopicRecord { name, topic_id }));
        let partitions = (from..count).map(|partition_id| PartitionRecord {
            partition_id,
            topic_id,
            replicas: vec![1],
            leader: 1,
            ..Default::default()
        });
        self.publish(created.into_iter().chain(partitions.map(Record::Partition)));
    }

    fn publish(&mut self, records: impl IntoIterator<Item = Record>) {
        (records.into_iter()).for_each(|record| self.image.apply(&record).unwrap());
        self.image.offset = self.image.offset + 1;
        let change = MetadataChanged(Arc::new(self.image.clone()));
        send(&mut self.coordinator, change, self.now);
    }

    fn write(&mut self, effect: Effect) {
        let (shard, sequence, batch) = match effect {
            Effect::Load(id, shard) => {
                let loaded = Loaded(id, Ok(replayed(shard, &self.log)));
                return drop(send(&mut self.coordinator, loaded, self.now));
            }
            Effect::Other(_) => unimplemented!("no group here is large enough for ManyReplies"),
            Effect::Write(shard, sequence, write) => match write.records {
                Records::Append(append) => (shard, sequence, append.batch),
                Records::Marker(marker) => (shard, sequence, Batch::of_marker(&marker, self.now)),
            },
        };
        let outcome = match self.failure.take() {
            Some(code) => Err(code.into()),
            None => Ok(()),
        };
        self.log.extend(outcome.is_ok().then_some(batch));
        send(
            &mut self.coordinator,
            Written {
                shard,
                sequence,
                outcome,
            },
            self.now,
        );
    }
}

fn send<M, T>(coordinator: &mut GroupCoordinator, message: M, now: Timestamp) -> Answer<T>
where
    GroupCoordinator: Handle<M, Output = T>,
{
    let (reply, answer) = Reply::channel(ErrorCode::COORDINATOR_NOT_AVAILABLE);
    coordinator.handle(message, reply, now);
    answer
}

fn load(
    config: &Arc<Config>,
    image: &MetadataImage,
    log: &[Batch],
    now: Timestamp,
) -> GroupCoordinator {
    let (image, rng) = (
        Arc::new(image.clone()),
        fastrand::Rng::with_seed(log.len() as u64),
    );
    let mut coordinator =
        GroupCoordinator::new(config.clone(), Events::default(), Shared::new(rng));
    coordinator.load_all(image, now, |_, shard| Ok(replayed(shard, log)));
    coordinator
}

fn replayed(mut shard: GroupShard, log: &[Batch]) -> GroupShard {
    log.iter().for_each(|batch| shard.replay(batch).unwrap());
    shard
}

fn contents(coordinator: &mut GroupCoordinator) -> String {
    let now = Timestamp(0);
    let classic = send(coordinator, DescribeClassicGroup(GROUP.into()), now).peek();
    let consumer = send(coordinator, DescribeConsumerGroup(GROUP.into()), now).peek();
    let offsets = send(coordinator, read_all(), now).peek();
    format!("{classic:?} {consumer:?} {offsets:?}")
}

/// Outside transactions, keeps each key's last record unless that is a tombstone.
fn compact(log: &[Batch]) -> Vec<Batch> {
    let mut last_seen = std::collections::BTreeSet::new();
    let mut is_transactional_key = std::collections::BTreeSet::new();
    let data = |batch: &Batch| batch.decompress(usize::MAX).unwrap();
    for batch in log.iter().filter(|batch| batch.header.is_transactional()) {
        let data = data(batch);
        is_transactional_key.extend(data.records().map(|r| r.unwrap().key.unwrap().to_vec()));
    }
    let mut kept = Vec::new();
    for batch in log.iter().rev() {
        if batch.header.is_transactional() {
            kept.push(batch.clone());
            continue;
        }
        for record in Vec::from_iter(data(batch).records().flatten()).iter().rev() {
            let key = record.key.unwrap().to_vec();
            let is_needed = record.value.is_some() || is_transactional_key.contains(&key);
            if last_seen.insert(key) && is_needed {
                let mut single = BatchBuilder::new(record.timestamp);
                single.push(record.key, record.value);
                kept.push(single.finish());
            }
        }
    }
    kept.into_iter().rev().collect()
}

fn read_all() -> ReadOffsets {
    ReadOffsets {
        group_id: GROUP.into(),
        claim: None,
        partitions: None,
    }
}

fn asked<R>(who: Who, version: i16, request: R) -> GroupRequest<R> {
    GroupRequest {
        request: Arc::new(request),
        version,
        client: client(who),
        principal: Default::default(),
    }
}

fn client(who: Who) -> Client {
    Client {
        id: who.into(),
        address: ([127, 0, 0, 1], 1).into(),
    }
}

fn producer(id: i64) -> Producer {
    Producer::new(ProducerId(id), ProducerEpoch(0))
}

fn codes(codes: Vec<ErrorCode>) -> String {
    let error = codes.into_iter().find(|code| code.is_error());
    error.map_or("ok".into(), |code| code.to_string())
}
