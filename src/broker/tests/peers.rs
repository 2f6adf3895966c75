//! The requests that brokers send to each other.

use super::A;
use crate::metadata::Record;
use crate::metadata::records::AccessControlEntryRecord;
use crate::protocol::messages::add_partitions_to_txn::*;
use crate::protocol::messages::find_coordinator::FindCoordinatorRequest;
use crate::sim::client::{At, fetch_request};
use crate::sim::cluster::{BROKERS, Cluster, Trouble, outcome};
use crate::storage::DiskFault;
use crate::types::TxnProtocol::{V1, V2};
use crate::types::{
    ApiKey, ErrorCode, Isolation, Marker, Operation, PatternType, PermissionType, Producer,
    ProducerEpoch, ProducerId, ResourceType, TxnResult, Uuid, internal,
};

const OFFSETS: At<'_> = (internal::OFFSETS, 0);

fn marker(epoch: i16, coordinator_epoch: i32) -> Marker {
    Marker {
        producer: Producer::new(ProducerId(7), ProducerEpoch(epoch)),
        result: TxnResult::Abort,
        coordinator_epoch,
        protocol: V1,
    }
}

/// It retries on 3, 6, 7, 19, 20 and 56, gives up on 47 and 52, and throws on all but two others.
#[test]
fn write_txn_markers_answers_only_with_codes_that_kafkas_coordinator_knows() {
    let cluster = Cluster::new(&[("request.timeout.ms", "1000")]);
    for topic in ["a", internal::OFFSETS] {
        cluster.create_topic(topic, &[&[1, 2]], &[("min.insync.replicas", "2")]);
    }
    let codes = |id, marker| [A, OFFSETS].map(|at| cluster.write_marker(id, at, marker).0);
    let good = marker(5, 5);
    assert_eq!(codes(1, good), [0, 0]);
    assert_eq!(
        cluster.log(2, A),
        ["Abort"],
        "it is answered once the ISR has it"
    );
    assert_eq!(codes(1, marker(4, 5)), [47, 47]);
    assert_eq!(codes(1, marker(5, 4)), [52, 52]);
    assert_eq!([codes(2, good), codes(3, good)], [[6, 6]; 2]);
    assert_eq!(
        [("a", 1), ("b", 0)].map(|at| cluster.write_marker(1, at, good).0),
        [3, 3]
    );

    let retried = |codes: [i16; 2]| codes.iter().all(|it| [6, 7, 19, 20, 56].contains(it));
    cluster.isolate(2);
    assert!(retried(codes(1, good)), "while a follower is silent");
    cluster.elect(OFFSETS, 1);
    assert!(retried(codes(1, good)), "while the group coordinator loads");
    cluster.controller.fence(2);
    cluster.advance(20);
    assert!(retried(codes(1, good)), "below the minimum ISR");
    cluster.links.heal_all();
    cluster.settle();
    cluster.settle();
    assert_eq!(codes(1, good), [0, 0]);
    cluster.disks[&1].inject(
        DiskFault::FullDisk { percent: 100 },
        fastrand::Rng::with_seed(0),
    );
    assert!(retried(codes(1, good)), "on a full disk");
}

#[test]
fn a_v2_marker_must_be_one_epoch_ahead_of_the_open_transaction() {
    let cluster = Cluster::new(&[]);
    cluster.create_topic("a", &[&[2, 3]], &[]);
    let mut writer = cluster.writer("tx", V2);
    writer
        .write_in_cluster(&cluster[1], &cluster[2], A, "a")
        .unwrap();
    // A follower must know the transaction as well as the leader did.
    cluster.elect(A, 3);
    let codes = [0, 1, 1].map(|ahead| {
        let epoch = ProducerEpoch(writer.producer.epoch.0 + ahead);
        let producer = Producer::new(writer.producer.id, epoch);
        let marker = Marker {
            producer,
            protocol: V2,
            ..marker(0, 0)
        };
        cluster.write_marker(3, A, marker).0
    });
    assert_eq!(codes, [47, 0, 0]);
}

/// The write's transaction is aborted under another leader, while the coordinator's word is on its way.
#[test]
fn a_write_that_was_verified_before_a_change_of_leader_opens_no_transaction_after_it() {
    for is_truncated in [false, true] {
        let cluster = Cluster::new(&[]);
        cluster.create_topic("a", &[&[2, 3]], &[]);
        let mut writer = cluster.writer("tx", V1);
        assert_eq!(writer.add_at(&cluster[1], 3, A), ErrorCode::NONE);
        cluster
            .links
            .disturb(2, 1, ApiKey::AddPartitionsToTxn, Trouble::HeldReplies);
        let mut late = cluster[2].send(10, writer.produce_request(&cluster[2], A, "late"));
        cluster.advance(20);
        if is_truncated {
            cluster.links.cut(3, 2);
            cluster.write_to_leader(2, A, &["lost"]);
        }
        cluster.elect(A, 3);
        writer.end(&cluster[1], TxnResult::Abort).unwrap();
        cluster.settle();
        cluster.links.heal(3, 2);
        cluster.elect(A, 2);
        // Another attempt is given a guard of its own, which must not pass for the old one.
        let mut again = cluster[2].send(10, writer.produce_request(&cluster[2], A, "late"));
        cluster.advance(0);
        cluster.links.heal_all();
        cluster.settle();
        let refused = Some(Err(ErrorCode::INVALID_TXN_STATE));
        assert_eq!([outcome(&mut late), outcome(&mut again)], [refused; 2]);
        cluster.assert_replicated(A, &["Abort"]);
    }
}

#[test]
fn cluster_action_is_needed_for_every_request_that_only_a_node_may_send() {
    let cluster = Cluster::new(&[
        (
            "authorizer.class.name",
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        ),
        ("allow.everyone.if.no.acl.found", "true"),
    ]);
    cluster.create_topic("a", &[&BROKERS], &[]);
    let allow = |operation: Operation| {
        cluster
            .controller
            .append(&[Record::Acl(AccessControlEntryRecord {
                id: Uuid(operation as u128),
                resource_type: ResourceType::Cluster as i8,
                resource_name: "kafka-cluster".into(),
                pattern_type: PatternType::Literal as i8,
                principal: "User:ANONYMOUS".into(),
                host: "*".into(),
                operation: operation as i8,
                permission_type: PermissionType::Allow as i8,
            })]);
        cluster.settle();
    };
    let denials = || {
        let mut fetch = fetch_request(&[(A, 0)], Isolation::ReadUncommitted);
        fetch.topics[0].topic_id = cluster.controller.partition(A).topic_id;
        (fetch.replica_id, fetch.replica_state.replica_id) = (2, 2);
        let fetch =
            |version| cluster[1].call(version, fetch.clone()).responses[0].partitions[0].error_code;
        let verify = AddPartitionsToTxnRequest {
            transactions: vec![AddPartitionsToTxnTransaction::default()],
            ..Default::default()
        };
        let find_share_state = FindCoordinatorRequest {
            coordinator_keys: vec!["group".into()],
            key_type: 2,
            ..Default::default()
        };
        let codes = [
            fetch(12),
            fetch(18),
            cluster.write_marker(1, A, marker(0, 0)),
            cluster[1].call(4, verify).error_code,
            cluster[1].call(6, find_share_state).coordinators[0].error_code,
        ];
        codes.map(|it| it.to_string().ends_with("_AUTHORIZATION_FAILED"))
    };
    // With one ACL on the cluster, all else on it is denied. Topics stay open to everyone.
    allow(Operation::Describe);
    assert_eq!(denials(), [true; 5]);
    let mut write = cluster.begin_write(1, A, &cluster.batch(&["a"]));
    cluster.settle();
    assert_eq!((outcome(&mut write), cluster.log(2, A).len()), (None, 0));
    allow(Operation::ClusterAction);
    assert!(matches!(outcome(&mut write), Some(Ok(_))));
    assert_eq!(denials(), [false; 5]);
}
