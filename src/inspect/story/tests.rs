//! Three nodes play a commit, and their steps are joined with clocks that are wrong.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::*;
use crate::events::{
    Cause, Change, ClusterEvent, Event, Exchange, Observer, ReplicaChange, Transition, Verification,
};
use crate::inspect::timelines::AskSteps;
use crate::inspect::{Timeline, Timelines};
use crate::types::TxnState::{CompleteCommit, Empty, Ongoing, PrepareCommit};
use crate::types::*;

const ID: &str = "shop";
const HOUR_MS: i64 = 3_600_000;

/// Each event takes a millisecond.
struct Play {
    timelines: Timelines,
    nodes: BTreeMap<i32, Arc<Timeline>>,
    protocol: TxnProtocol,
    now: Timestamp,
    producer: Producer,
    /// The records of `__transaction_state`.
    log: Vec<Transition>,
    ends: [i64; 2],
}

fn orders(index: usize) -> TopicPartition {
    TopicPartition::new("orders", index as i32)
}

impl Play {
    fn new(protocol: TxnProtocol) -> Self {
        let timelines = Timelines::default();
        let mut play = Self {
            nodes: [1, 2, 3].map(|it| (it, timelines.begin(it))).into(),
            timelines,
            protocol,
            now: Timestamp(0),
            producer: Producer::new(ProducerId(7), ProducerEpoch(0)),
            log: Vec::new(),
            ends: [0; 2],
        };
        play.transition(1, Empty, Vec::new());
        play
    }

    fn see(&mut self, node: i32, event: Event) {
        self.now.0 += 1;
        self.nodes[&node].observe("", &event, self.now);
    }

    fn transition(&mut self, node: i32, to: TxnState, added: Vec<TopicPartition>) {
        let transition = Transition {
            transactional_id: ID.into(),
            producer: self.producer,
            from: self.log.last().map_or(Empty, |it| it.to),
            to,
            cause: Cause::EndTxn,
            client: None,
            added,
            timeout_ms: 1000,
            updated: self.now + 1,
        };
        self.log.push(transition.clone());
        self.see(node, Event::Transition(transition));
    }

    fn exchange(api: ApiKey, partitions: Vec<TopicPartition>) -> Arc<Exchange> {
        Arc::new(Exchange {
            transactional_id: ID.into(),
            api,
            version: 1,
            correlation_id: 0,
            client: Client {
                id: "".into(),
                address: ([127, 0, 0, 1], 1).into(),
            },
            result: (api == ApiKey::EndTxn).then_some(TxnResult::Commit),
            partitions,
        })
    }

    /// Node 1 coordinates, node 2 leads orders-0, and node 3 orders-1.
    fn write(&mut self, index: usize) {
        let (leader, partitions) = (index as i32 + 2, vec![orders(index)]);
        let is_v1 = self.protocol == TxnProtocol::V1;
        if is_v1 {
            self.transition(1, Ongoing, partitions.clone());
        }
        let exchange = Self::exchange(ApiKey::Produce, partitions.clone());
        self.see(leader, Event::Request(exchange.clone()));
        let verification = Verification {
            coordinator: 1,
            transactional_id: ID.into(),
            producer: self.producer,
            protocol: self.protocol,
            partitions: partitions.clone(),
        };
        self.see(
            leader,
            Event::Cluster(ClusterEvent::VerificationSent(verification.clone())),
        );
        if !is_v1 {
            self.transition(1, Ongoing, partitions);
        }
        self.see(
            leader,
            Event::Cluster(ClusterEvent::VerificationAnswered(
                verification,
                ErrorCode::NONE,
            )),
        );
        let offset = self.next_offset(index);
        let appended = Event::Appended {
            partition: orders(index),
            producer: self.producer,
            first_offset: offset,
            last_offset: offset,
            leader_epoch: LeaderEpoch(0),
        };
        self.see(leader, appended);
        self.see(
            leader,
            Event::Reply {
                exchange,
                code: Some(ErrorCode::NONE),
            },
        );
    }

    fn next_offset(&mut self, index: usize) -> Offset {
        self.ends[index] += 1;
        Offset(self.ends[index] - 1)
    }

    fn prepare(&mut self) {
        (0..2).for_each(|it| self.write(it));
        self.see(
            1,
            Event::Request(Self::exchange(ApiKey::EndTxn, Vec::new())),
        );
        self.producer.epoch.0 += i16::from(self.protocol == TxnProtocol::V2);
        self.transition(1, PrepareCommit, Vec::new());
        self.begin_phase_two(1);
    }

    /// A coordinator's epoch is one below its node's id.
    fn begin_phase_two(&mut self, node: i32) {
        let event = Event::WriteTxnMarkers {
            transactional_id: ID.into(),
            producer: self.producer,
            result: TxnResult::Commit,
            partitions: vec![orders(0), orders(1)],
            coordinator_epoch: node - 1,
            resumed: node > 1,
        };
        self.see(node, event);
    }

    fn mark(&mut self, node: i32, index: usize, leader: i32) {
        let (partition, offset) = (orders(index), self.next_offset(index));
        let marker = Marker {
            producer: self.producer,
            result: TxnResult::Commit,
            coordinator_epoch: node - 1,
            protocol: self.protocol,
        };
        let written = Event::Marker {
            partition: partition.clone(),
            producer: self.producer,
            result: marker.result,
            offset,
            last_stable_offset: offset + 1,
            leader_epoch: LeaderEpoch(i32::from(leader != index as i32 + 2)),
            coordinator_epoch: marker.coordinator_epoch,
        };
        if node == leader {
            return self.see(node, written);
        }
        let partitions = vec![partition.clone()];
        self.see(
            node,
            Event::Cluster(ClusterEvent::MarkersSent {
                leader,
                marker,
                partitions,
            }),
        );
        self.see(leader, written);
        let code = ErrorCode::NONE;
        self.see(
            node,
            Event::Cluster(ClusterEvent::MarkerAnswered {
                leader,
                marker,
                partition,
                code,
            }),
        );
    }

    fn commit(&mut self) {
        self.prepare();
        self.mark(1, 0, 2);
        self.mark(1, 1, 3);
        self.transition(1, CompleteCommit, Vec::new());
    }

    /// Node 2 takes over between the two markers. Node 1's clock was off by `skew_ms`.
    fn fail_over(&mut self, skew_ms: i64) {
        self.prepare();
        self.mark(1, 0, 2);
        for it in &self.log {
            let event = Event::Replayed {
                transactional_id: ID.into(),
                producer: it.producer,
                from: Some(it.from),
                to: it.to,
                cause: None,
                added: it.added.clone(),
            };
            self.nodes[&2].observe("", &event, it.updated + skew_ms);
        }
        let taken = ClusterEvent::TakenOver {
            transactional_id: ID.into(),
            partition: TopicPartition::new(internal::TRANSACTIONS, 0),
            coordinator_epoch: 1,
        };
        self.see(2, Event::Cluster(taken));
        self.begin_phase_two(2);
        self.mark(2, 0, 2);
        self.mark(2, 1, 3);
        self.transition(2, CompleteCommit, Vec::new());
    }

    fn change(&mut self, nodes: &[i32], partition: TopicPartition, change: Change) {
        let change = ReplicaChange {
            partition,
            leader_epoch: LeaderEpoch(1),
            change,
            cause: "a cause".into(),
        };
        (nodes.iter())
            .for_each(|it| self.see(*it, Event::Cluster(ClusterEvent::Changed(change.clone()))));
    }

    fn until(&self) -> Cursor {
        self.timelines.outline(None).until
    }

    /// Of those nodes that have an error in `errors_ms`, by which their times are then off.
    fn parts(&self, errors_ms: &[(i32, i64)]) -> Vec<Part> {
        let outline = self.timelines.outline(Some(ID));
        let asked = AskSteps {
            id: Some(ID.into()),
            outline,
            messages: None,
        };
        let distort = |mut part: Part| {
            let node = part.steps.first()?.1.node;
            let (_, error_ms) = errors_ms.iter().find(|it| Some(it.0) == node)?;
            for (at_us, step) in &mut part.steps {
                *at_us = 1000
                    * (step.time_ms
                        + if step.kind == "replayed" {
                            0
                        } else {
                            *error_ms
                        });
            }
            Some(Part {
                error_us: 1000 * error_ms.abs(),
                ..part
            })
        };
        self.timelines
            .parts(&asked)
            .into_iter()
            .filter_map(distort)
            .collect()
    }

    fn story(&self, errors_ms: &[(i32, i64)]) -> Vec<String> {
        lines(
            &join(
                self.parts(errors_ms),
                Some(ID),
                &Cursor::default(),
                &self.until(),
            )
            .0,
        )
    }
}

const EXACT: [(i32, i64); 3] = [(1, 0), (2, 0), (3, 0)];

fn lines(steps: &[Step]) -> Vec<String> {
    let line = |it: &Step| {
        format!(
            "{} {} {}: {}",
            it.node.unwrap(),
            it.kind,
            it.from.join(","),
            it.label
        )
    };
    steps.iter().map(line).collect()
}

/// `story` has a line that ends in each of `chain`, in that order.
#[track_caller]
fn assert_in_order(story: &[String], chain: &[&str]) {
    let mut rest = story.iter();
    for end in chain {
        assert!(
            rest.any(|it| it.ends_with(end)),
            "{end} is out of place in {story:#?}"
        );
    }
}

#[test]
fn a_failover_is_told_once_with_the_node_of_each_step() {
    let mut play = Play::new(TxnProtocol::V2);
    play.fail_over(0);
    let story = play.story(&EXACT);
    assert_eq!(
        story[..4],
        [
            "1 transition coordinator: Empty → Empty",
            "2 request client: Produce",
            "2 verification orders-0: AddPartitionsToTxn",
            "1 transition coordinator: Empty → Ongoing",
        ]
    );
    assert_eq!(
        story[13..],
        [
            "1 request client: EndTxn COMMIT",
            "1 transition coordinator: Ongoing → PrepareCommit",
            "1 write-markers coordinator: WriteTxnMarkers COMMIT",
            "2 marker orders-0: COMMIT marker at 1",
            "2 takeover coordinator: takes over in epoch 1",
            "2 write-markers coordinator: WriteTxnMarkers COMMIT",
            "2 marker orders-0: COMMIT marker at 2",
            "3 marker orders-1: COMMIT marker at 1",
            "2 transition coordinator: PrepareCommit → CompleteCommit",
        ]
    );
}

#[test]
fn causes_come_first_however_far_the_clocks_are_off() {
    let mut play = Play::new(TxnProtocol::V2);
    play.fail_over(0);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let scale_ms = [3, 30, HOUR_MS][rng.usize(..3)];
        let story = play.story(&[1, 2, 3].map(|it| (it, rng.i64(-scale_ms..=scale_ms))));
        assert_eq!(story.len(), 22, "{story:#?}");
        for (name, opened) in [
            ("orders-0", "Empty → Ongoing"),
            ("orders-1", "Ongoing → Ongoing"),
        ] {
            assert_in_order(
                &story,
                &[
                    &format!("verification {name}: AddPartitionsToTxn"),
                    opened,
                    &format!("{name}: offset 0"),
                    &format!("{name}: Produce ok"),
                    "EndTxn COMMIT",
                    "→ PrepareCommit",
                    &format!("{name}: COMMIT marker at 1"),
                    "→ CompleteCommit",
                ],
            );
        }
        assert_in_order(
            &story,
            &[
                "→ PrepareCommit",
                "takes over in epoch 1",
                "orders-1: COMMIT marker at 1",
            ],
        );
    }
}

#[test]
fn under_v1_each_marker_stays_in_its_own_transaction() {
    let mut play = Play::new(TxnProtocol::V1);
    (0..3).for_each(|_| play.commit());
    for errors_ms in [[0, -4, 4], [0, 4, -4], [3, -3, -3]] {
        let story = play.story(&Vec::from_iter((1..).zip(errors_ms)));
        for name in ["orders-0", "orders-1"] {
            let chain = [0, 2, 4].map(|offset| {
                let marker = format!("{name}: COMMIT marker at {}", offset + 1);
                [
                    format!("{name}: offset {offset}"),
                    "→ PrepareCommit".into(),
                    marker,
                    "→ CompleteCommit".into(),
                ]
            });
            assert_in_order(
                &story,
                &Vec::from_iter(chain.iter().flatten().map(String::as_str)),
            );
        }
    }
}

#[test]
fn the_transitions_of_a_lost_coordinator_are_put_in_place_from_its_log() {
    for skew_ms in [0, -HOUR_MS, HOUR_MS] {
        let mut play = Play::new(TxnProtocol::V2);
        play.fail_over(skew_ms);
        assert_in_order(
            &play.story(&EXACT[1..]),
            &[
                "2 verification orders-0: AddPartitionsToTxn",
                "2 replayed coordinator: Empty → Ongoing",
                "orders-0: offset 0",
                "2 replayed coordinator: Ongoing → Ongoing",
                "orders-1: offset 0",
                "2 replayed coordinator: Ongoing → PrepareCommit",
                "orders-0: COMMIT marker at 1",
                "takes over in epoch 1",
                "→ CompleteCommit",
            ],
        );
    }
}

#[test]
fn the_coordinator_tells_of_a_marker_whose_leader_is_lost() {
    let mut play = Play::new(TxnProtocol::V1);
    play.commit();
    let story = play.story(&EXACT[..2]);
    assert_eq!(
        story[story.len() - 3..story.len() - 1],
        [
            "2 marker orders-0: COMMIT marker at 1",
            "1 marker-reply orders-1: COMMIT marker"
        ]
    );
}

#[test]
fn a_new_leader_that_knows_only_the_producer_is_in_the_story_and_changes_are_told_once() {
    let elected = Change::Leader {
        leader: Some(3),
        is_this_node: false,
        is_unclean: false,
        is_first: false,
        previous_leader: Some(2),
        previous_isr: vec![1, 2, 3],
    };
    let cut_at = |offset| Change::Truncation {
        offset: Offset(offset),
        log_end_offset: Offset(9),
        high_watermark: Offset(1),
    };
    let mut play = Play::new(TxnProtocol::V2);
    play.prepare();
    play.change(&[1, 3], orders(0), elected.clone());
    play.change(&[1, 3], TopicPartition::new("other", 0), elected.clone());
    // Node 3 starts anew, and so has never heard of the id.
    play.nodes.insert(3, play.timelines.begin(3));
    play.mark(1, 0, 3);
    play.transition(1, CompleteCommit, Vec::new());
    play.change(&[1, 3], orders(1), elected);
    play.change(&[1], orders(0), cut_at(5));
    play.change(&[2], orders(0), cut_at(1));
    assert_eq!(
        play.story(&EXACT)[16..],
        [
            "1 leader orders-0: node 3 leads in epoch 1",
            "3 marker orders-0: COMMIT marker at 1",
            "1 transition coordinator: PrepareCommit → CompleteCommit",
            "2 truncation orders-0: drops offsets 1–8",
        ]
    );
}

#[test]
fn a_reader_with_a_cursor_gets_each_step_once_and_none_before_its_cause() {
    let mut play = Play::new(TxnProtocol::V2);
    play.write(0);
    let early = play.until();
    play.fail_over(0);
    let (first, cursor) = join(play.parts(&EXACT), Some(ID), &Cursor::default(), &early);
    assert_eq!(
        lines(&first).last().unwrap(),
        "2 reply orders-0: Produce ok"
    );
    let cursor = Cursor::try_from(cursor.to_string()).unwrap();
    let (second, cursor) = join(play.parts(&EXACT), Some(ID), &cursor, &play.until());
    assert_eq!(lines(&[first, second].concat()), play.story(&EXACT));
    assert!(
        join(play.parts(&EXACT[1..]), Some(ID), &cursor, &play.until())
            .0
            .is_empty()
    );
    assert!(
        ["7", "1-", "a-1", "1-2..3-4"]
            .iter()
            .all(|it| Cursor::try_from(it.to_string()).is_err())
    );
}
