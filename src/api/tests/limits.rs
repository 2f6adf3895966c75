//! The limits on what clients can make the broker keep.

use crate::protocol::messages::create_topics::{CreatableTopic, CreateTopicsRequest};
use crate::sim::Sim;
use crate::types::{ErrorCode, Producer, TxnProtocol};

#[test]
fn partitions_are_limited_but_the_coordinators_topics_are_always_made() {
    let sim = Sim::new(&[("klamm.max.partitions", "3")]);
    sim.create_topic("a", 2, &[]);
    let topics = vec![CreatableTopic {
        name: "b".into(),
        num_partitions: 2,
        replication_factor: 1,
        ..Default::default()
    }];
    let request = CreateTopicsRequest {
        topics,
        ..Default::default()
    };
    let refused = sim.call(7, request).topics.remove(0);
    assert_eq!(refused.error_code, ErrorCode::POLICY_VIOLATION);
    assert!(
        refused
            .error_message
            .unwrap()
            .contains("klamm.max.partitions")
    );
    sim.create_topic("b", 1, &[]);
    sim.writer("tx", TxnProtocol::V1);
}

#[test]
fn transactional_ids_are_limited_until_one_expires() {
    let sim = Sim::new(&[
        ("klamm.max.transactional.ids", "1"),
        ("transactional.id.expiration.ms", "1000"),
    ]);
    let init = |id| sim.init_producer(Some(id), Producer::NONE).map(drop);
    assert_eq!([init("first"), init("first")], [Ok(()); 2]);
    assert_eq!(init("second"), Err(ErrorCode::POLICY_VIOLATION));
    sim.advance(1001);
    assert_eq!(init("second"), Ok(()));
}

#[test]
fn a_partitions_producers_are_limited() {
    let sim = Sim::new(&[("klamm.max.partition.producers", "1")]);
    sim.create_topic("a", 1, &[]);
    let write = |id| {
        sim.writer(id, TxnProtocol::V2)
            .write(&sim, ("a", 0), "value")
    };
    assert!(write("first").is_ok());
    assert_eq!(write("second"), Err(ErrorCode::POLICY_VIOLATION));
    assert!(write("first").is_ok());
}
