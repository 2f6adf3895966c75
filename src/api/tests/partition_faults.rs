//! A fault rule that names a partition fails only that part of a request.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::Api;
use crate::broker::Broker;
use crate::protocol::messages::{
    add_partitions_to_txn::*, alter_partition_reassignments::*, delete_records::*,
    describe_producers::*, describe_topic_partitions as describe, describe_transactions::*,
    elect_leaders::*, list_offsets::*, metadata::*, offset_commit::*, offset_delete::*,
    offset_fetch::*, offset_for_leader_epoch::*, produce, txn_offset_commit::*,
    write_txn_markers::*,
};
use crate::protocol::{Records, Wire};
use crate::record::BatchBuilder;
use crate::sim::Sim;
use crate::sim::client::{batch_of, fetch_request};
use crate::types::{ErrorCode, Isolation, Offset, Timestamp, TopicId, TxnProtocol};

const CODE: ErrorCode = ErrorCode::LEADER_NOT_AVAILABLE;
const TOPICS: [&str; 2] = ["a", "b"];

/// The rules are added once the topics and the group `g` exist.
fn start(rules: &[&str]) -> Sim {
    let sim = Sim::new(&[
        ("klamm.faults.enable", "true"),
        ("offsets.topic.num.partitions", "1"),
        ("transaction.state.log.num.partitions", "1"),
    ]);
    for name in TOPICS {
        sim.create_topic(name, 3, &[]);
    }
    sim.call(8, commit(&sim, 0));
    for rule in rules {
        let rule = format!("{rule} code={}", CODE.0).parse().unwrap();
        sim.broker.environment().faults.add(rule).unwrap();
    }
    sim
}

fn id_of(sim: &Sim, name: &str) -> TopicId {
    sim.broker.metadata().topic(name).unwrap().id
}

/// Every partition of both topics.
macro_rules! topics {
    ($topic:ident { $name:ident $(or $id:ident in $sim:ident)?, $list:ident }, $partition:expr) => {
        Vec::from(TOPICS.map(|name| $topic {
            $name: name.into(),
            $($id: id_of($sim, name),)?
            $list: (0..3).map($partition).collect(),
        }))
    };
}

macro_rules! with {
    ($type:ident { $($fields:tt)* }) => { $type { $($fields)*, ..Default::default() } };
}

fn commit(sim: &Sim, offset: i64) -> OffsetCommitRequest {
    let partition = |partition_index| {
        with!(OffsetCommitRequestPartition {
            partition_index,
            committed_offset: Offset(offset)
        })
    };
    with!(OffsetCommitRequest {
        group_id: "g".into(),
        topics: topics!(OffsetCommitRequestTopic { name or topic_id in sim, partitions }, partition)
    })
}

fn read_offsets(sim: &Sim) -> OffsetFetchRequest {
    let topics = Some(
        topics!(OffsetFetchRequestTopic { name or topic_id in sim, partition_indexes }, |it| it),
    );
    let group = with!(OffsetFetchRequestGroup {
        group_id: "g".into(),
        topics: topics.clone()
    });
    with!(OffsetFetchRequest {
        group_id: "g".into(),
        topics,
        groups: vec![group]
    })
}

fn write(sim: &Sim) -> produce::ProduceRequest {
    use produce::{PartitionProduceData, ProduceRequest, TopicProduceData};
    let records = || Records::Bytes(batch_of(BatchBuilder::new(sim.now()), &["x"]).to_bytes());
    let partition = |index| PartitionProduceData {
        index,
        records: records(),
    };
    with!(ProduceRequest {
        acks: -1,
        topic_data: topics!(TopicProduceData { name or topic_id in sim, partition_data }, partition)
    })
}

fn add(sim: &Sim) -> AddPartitionsToTxnRequest {
    let producer = sim.writer("tx", TxnProtocol::V1).producer;
    let topics = topics!(AddPartitionsToTxnTopic { name or topic_id in sim, partitions }, |it| it);
    AddPartitionsToTxnRequest {
        transactions: vec![AddPartitionsToTxnTransaction {
            transactional_id: "tx".into(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            verify_only: false,
            topics: topics.clone(),
        }],
        v3_and_below_transactional_id: "tx".into(),
        v3_and_below_producer_id: producer.id,
        v3_and_below_producer_epoch: producer.epoch,
        v3_and_below_topics: topics,
    }
}

type Codes = BTreeMap<String, ErrorCode>;

fn collect(sim: &Sim, value: &Value, topic: Option<&str>, codes: &mut Codes) {
    let field = |names: &[&str]| names.iter().find_map(|name| value.get(name));
    let is_named = |name: &&str| {
        let id = id_of(sim, name).to_json(0);
        field(&["name", "topic", "topic_id"]).is_some_and(|it| *it == **name || *it == id)
    };
    let topic = TOPICS.into_iter().find(is_named).or(topic);
    let index = field(&["index", "partition", "partition_index", "partition_id"]);
    if let (Some(index), Some(code)) = (index, field(&["error_code", "partition_error_code"])) {
        let code = ErrorCode(code.as_i64().unwrap() as i16);
        let earlier = codes.insert(format!("{}-{index}", topic.unwrap()), code);
        assert_eq!(earlier, None, "{value}");
    }
    let fields = value.as_object().into_iter().flat_map(|it| it.values());
    for inner in fields.chain(value.as_array().into_iter().flatten()) {
        collect(sim, inner, topic, codes);
    }
}

fn codes_of<R: Api>(sim: &Sim, version: i16, request: R) -> Codes {
    let mut codes = Codes::new();
    collect(
        sim,
        &sim.call(version, request).to_json(version),
        None,
        &mut codes,
    );
    codes
}

fn failed(codes: Codes) -> Vec<String> {
    let failed = codes.into_iter().filter(|(_, code)| *code == CODE);
    failed.map(|(name, _)| name).collect()
}

/// The other partitions must get what they get without the rule.
fn check<R: Api>(oldest: i16, request: impl Fn(&Sim) -> R) {
    for version in [oldest, *R::VERSIONS.end()] {
        let sim = start(&[]);
        let mut expected = codes_of(&sim, version, request(&sim));
        assert_eq!(expected.len(), 6, "{} v{version}", R::KEY);
        assert_ne!(expected.insert("a-1".into(), CODE), Some(CODE));
        for point in ["before-request", "after-request"] {
            let sim = start(&[&format!("{point} error api={} topic=a partition=1", R::KEY)]);
            let found = codes_of(&sim, version, request(&sim));
            assert_eq!(found, expected, "{point}, {} v{version}", R::KEY);
        }
    }
}

#[test]
fn records_fail_by_partition() {
    check(3, write);
    check(4, |sim| {
        let all = TOPICS.map(|name| [0, 1, 2].map(|index| ((name, index), 0)));
        let mut request = fetch_request(all.as_flattened(), Isolation::ReadCommitted);
        (request.topics.iter_mut()).for_each(|it| it.topic_id = id_of(sim, &it.topic));
        request
    });
    check(1, |_| {
        let partition = |partition_index| {
            with!(ListOffsetsPartition {
                partition_index,
                timestamp: Timestamp(-1)
            })
        };
        with!(ListOffsetsRequest {
            topics: topics!(ListOffsetsTopic { name, partitions }, partition)
        })
    });
    check(0, |_| {
        let partition = |partition_index| with!(DeleteRecordsPartition { partition_index });
        with!(DeleteRecordsRequest {
            topics: topics!(DeleteRecordsTopic { name, partitions }, partition)
        })
    });
    check(2, |_| {
        let partition = |partition| with!(OffsetForLeaderPartition { partition });
        with!(OffsetForLeaderEpochRequest {
            topics: topics!(OffsetForLeaderTopic { topic, partitions }, partition)
        })
    });
}

#[test]
fn offsets_fail_by_partition() {
    check(2, |sim| commit(sim, 1));
    check(1, read_offsets);
    check(0, |_| {
        let partition = |partition_index| OffsetDeleteRequestPartition { partition_index };
        let topics = topics!(OffsetDeleteRequestTopic { name, partitions }, partition);
        OffsetDeleteRequest {
            group_id: "g".into(),
            topics,
        }
    });
}

#[test]
fn transactions_fail_by_partition() {
    check(0, add);
    check(0, |sim| {
        let producer = sim.writer("tx", TxnProtocol::V2).producer;
        let partition =
            |partition_index| with!(TxnOffsetCommitRequestPartition { partition_index });
        with!(TxnOffsetCommitRequest {
            transactional_id: "tx".into(),
            group_id: "g".into(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            topics: topics!(TxnOffsetCommitRequestTopic { name or topic_id in sim, partitions }, partition)
        })
    });
    check(0, |sim| {
        let topics =
            topics!(WritableTxnMarkerTopic { name or topic_id in sim, partition_indexes }, |it| it);
        WriteTxnMarkersRequest {
            markers: vec![with!(WritableTxnMarker { topics })],
        }
    });
    check(0, |_| DescribeProducersRequest {
        topics: topics!(
            TopicRequest {
                name,
                partition_indexes
            },
            |it| it
        ),
    });
}

#[test]
fn leadership_fails_by_partition() {
    check(0, |_| {
        with!(ElectLeadersRequest {
            topic_partitions: Some(topics!(TopicPartitions { topic, partitions }, |it| it))
        })
    });
    check(0, |_| {
        let partition = |partition_index| with!(ReassignablePartition { partition_index });
        with!(AlterPartitionReassignmentsRequest {
            topics: topics!(ReassignableTopic { name, partitions }, partition)
        })
    });
    check(0, |_| {
        let topic = |name: &str| {
            with!(MetadataRequestTopic {
                name: Some(name.into())
            })
        };
        with!(MetadataRequest {
            topics: Some(TOPICS.map(topic).into())
        })
    });
    check(0, |_| describe::DescribeTopicPartitionsRequest {
        topics: TOPICS
            .map(|it| describe::TopicRequest { name: it.into() })
            .into(),
        response_partition_limit: 100,
        cursor: None,
    });
}

#[test]
fn the_failed_partition_has_its_effect_only_after_the_request() {
    for (point, effects) in [("before-request", [1, 0, 1]), ("after-request", [1; 3])] {
        let rule = |api| format!("{point} error api={api} topic=a partition=1");
        let sim = start(&[&rule("Produce"), &rule("OffsetCommit")]);
        sim.call(9, write(&sim));
        assert_eq!(
            [0, 1, 2].map(|it| sim.read_committed(("a", it)).len()),
            effects
        );
        sim.call(8, commit(&sim, 1));
        let stored = sim.call(7, read_offsets(&sim)).topics.remove(0).partitions;
        assert_eq!(
            [0, 1, 2].map(|it| stored[it].committed_offset.0 as usize),
            effects
        );
    }
}

#[test]
fn rules_add_up_and_a_topic_stands_for_its_partitions() {
    let sim = start(&[
        "before-request error topic=a partition=2",
        "before-request error topic=b",
        "after-request error topic=a partition=0",
    ]);
    let found = failed(codes_of(&sim, 13, write(&sim)));
    assert_eq!(found, ["a-0", "a-2", "b-0", "b-1", "b-2"]);
}

#[test]
fn a_request_with_no_partition_left_is_not_served() {
    for version in [3, 5] {
        let sim = start(&[
            "before-request error topic=a",
            "before-request error topic=b",
        ]);
        assert_eq!(failed(codes_of(&sim, version, add(&sim))).len(), 6);
        let transactional_ids = vec!["tx".into()];
        let described = sim.call(0, DescribeTransactionsRequest { transactional_ids });
        assert_eq!(&*described.transaction_states[0].transaction_state, "Empty");
    }
}

#[test]
fn a_fetch_with_a_failed_partition_does_not_wait_and_opens_no_session() {
    let sim = start(&["before-request error topic=a partition=1"]);
    let mut request = fetch_request(&[(("a", 0), 0), (("a", 1), 0)], Isolation::ReadCommitted);
    (request.max_wait_ms, request.session_epoch) = (5000, 0);
    let before = sim.now();
    assert_eq!((sim.call(12, request).session_id, sim.now()), (0, before));
}
