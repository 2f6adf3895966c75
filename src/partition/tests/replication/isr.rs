//! Who is in the ISR, and how the leader changes that.

use super::*;
use crate::broker::Broker;
use crate::metadata::records::NO_LEADER;
use crate::protocol::messages::alter_partition::AlterPartitionRequest;
use crate::protocol::messages::broker_registration::BrokerRegistrationRequest;
use crate::sim::cluster::{CONTROLLER, Trouble, outcome};
use crate::storage::{DiskFault, MemoryFileSystem};
use crate::types::{ApiKey, ErrorCode, Offset};

const SHORT_LAG: (&str, &str) = ("replica.lag.time.max.ms", "1500");

/// The ISRs that broker 1 has proposed since this was last asked.
fn proposals(cluster: &Cluster) -> Vec<Vec<i32>> {
    let requests = cluster
        .links
        .take_sent::<AlterPartitionRequest>(1, CONTROLLER);
    let isr_of = |request: AlterPartitionRequest| {
        let members = &request.topics[0].partitions[0].new_isr_with_epochs;
        members.iter().map(|it| it.broker_id).collect()
    };
    requests.into_iter().map(isr_of).collect()
}

fn disturb_leader(cluster: &Cluster, api: ApiKey, trouble: Trouble) {
    cluster.links.disturb(1, CONTROLLER, api, trouble);
}

/// KIP-497.
#[test]
fn one_alter_partition_is_in_flight() {
    let cluster = start(&[1, 2, 3], &[SHORT_LAG]);
    disturb_leader(&cluster, ApiKey::AlterPartition, Trouble::HeldRequests);
    for follower in [2, 3] {
        cluster.isolate(follower);
        cluster.write_to_leader(1, A, &["b"]);
        cluster.settle();
    }
    assert_eq!(proposals(&cluster), [[1, 3]]);
    cluster.links.heal(1, CONTROLLER);
    cluster.settle();
    assert_eq!(
        (proposals(&cluster), cluster.isr(A)),
        (vec![vec![1]], vec![1])
    );
}

/// KIP-497 and KAFKA-13091. Nothing but the reply can move the watermark here.
#[test]
fn the_watermark_waits_for_the_committed_isr_and_is_worked_out_again_on_the_reply() {
    let cluster = start(&[1, 2], &[SHORT_LAG]);
    disturb_leader(&cluster, ApiKey::AlterPartition, Trouble::HeldReplies);
    disturb_leader(&cluster, ApiKey::Fetch, Trouble::Cut);
    cluster.isolate(2);
    let mut write = cluster.begin_write(1, A, &cluster.batch(&["b"]));
    cluster.settle();
    assert_eq!((cluster.isr(A), outcome(&mut write)), (vec![1], None));
    cluster.links.heal_api(ApiKey::AlterPartition);
    cluster.advance(0);
    assert_eq!(outcome(&mut write), Some(Ok(Offset(1))));
}

/// KIP-497. The controller may have accepted the proposal, and could elect that follower.
#[test]
fn the_watermark_waits_for_the_proposed_isr_too() {
    for trouble in [
        Trouble::HeldRequests,
        Trouble::HeldReplies,
        Trouble::LostReplies,
    ] {
        let cluster = start(&[1, 2], &[]);
        leave_behind(&cluster, 2);
        disturb_leader(&cluster, ApiKey::AlterPartition, trouble);
        disturb_leader(&cluster, ApiKey::Fetch, Trouble::Cut);
        send_fetch(&cluster, 1, follower_fetch(&cluster, 2, 1, 0));
        let mut write = cluster.begin_write(1, A, &cluster.batch(&["b"]));
        cluster.settle();
        assert_eq!(outcome(&mut write), None, "{trouble:?}");
        // A second attempt is refused with 95, which does not show that the first has failed.
        cluster.links.heal_api(ApiKey::AlterPartition);
        cluster.settle();
        assert_eq!(
            (cluster.isr(A), outcome(&mut write)),
            (vec![1, 2], None),
            "{trouble:?}"
        );
        send_fetch(&cluster, 1, follower_fetch(&cluster, 2, 2, 0));
        assert_eq!(outcome(&mut write), Some(Ok(Offset(1))));
    }
}

/// KAFKA-7128.
#[test]
fn a_follower_joins_the_isr_only_at_or_past_both_the_watermark_and_the_epochs_start() {
    for is_watermark_later in [true, false] {
        let cluster = start(&[1, 2, 3], &[]);
        cluster.isolate(3);
        if !is_watermark_later {
            cluster.isolate(2);
            cluster.write_to_leader(1, A, &["b"]);
            cluster.elect(A, 1);
        }
        // It was in sync a moment ago, so it is not kept out for lagging.
        leave_behind(&cluster, 3);
        if is_watermark_later {
            cluster[1].produce_values(A, &["b"]);
        }
        assert_eq!(
            high_watermark(&cluster, 1),
            1 + i64::from(is_watermark_later)
        );
        // Offset 2 is not the log's end, so this also shows that no more is asked.
        for (offset, isr) in [(1, &[1, 2][..]), (2, &[1, 2, 3])] {
            if offset == 2 {
                cluster.isolate(2);
                cluster.write_to_leader(1, A, &["c"]);
            }
            send_fetch(&cluster, 1, follower_fetch(&cluster, 3, offset, 0));
            assert_eq!(cluster.isr(A), isr, "at offset {offset}");
        }
    }
}

/// KIP-903.
#[test]
fn a_follower_joins_the_isr_only_with_its_registered_broker_epoch() {
    for error in [-1, 1] {
        let cluster = start(&[1, 2], &[]);
        leave_behind(&cluster, 2);
        let mut fetch = follower_fetch(&cluster, 2, 1, 0);
        fetch.replica_state.replica_epoch += error;
        send_fetch(&cluster, 1, fetch);
        assert_eq!(proposals(&cluster).len(), 0);
    }

    // It loses its disk while the proposal is on its way.
    let mut cluster = start(&[1, 2], &[]);
    leave_behind(&cluster, 2);
    disturb_leader(&cluster, ApiKey::AlterPartition, Trouble::HeldRequests);
    disturb_leader(&cluster, ApiKey::Fetch, Trouble::Cut);
    send_fetch(&cluster, 1, follower_fetch(&cluster, 2, 1, 0));
    let mut write = cluster.begin_write(1, A, &cluster.batch(&["b"]));
    let old_epoch = cluster.controller.broker_epoch(2);
    cluster.kill(2);
    cluster.disks.insert(2, MemoryFileSystem::new());
    cluster.fence_and_start(2);
    let proposed = cluster
        .links
        .take_sent::<AlterPartitionRequest>(1, CONTROLLER);
    let members = &proposed[0].topics[0].partitions[0].new_isr_with_epochs;
    assert_eq!(
        (members[1].broker_id, members[1].broker_epoch),
        (2, old_epoch)
    );
    cluster.links.heal(1, CONTROLLER);
    cluster.settle();
    assert_eq!(
        (cluster.isr(A), outcome(&mut write)),
        (vec![1], Some(Ok(Offset(1))))
    );
    cluster.links.heal_all();
    cluster.settle();
    cluster.assert_replicated(A, &["a", "b"]);
}

/// KIP-841.
#[test]
fn a_follower_does_not_join_the_isr_while_fenced_or_stopping() {
    let cluster = start(&[1, 2, 3], &[]);
    cluster
        .links
        .disturb(2, CONTROLLER, ApiKey::BrokerHeartbeat, Trouble::Cut);
    cluster.controller.fence(2);
    cluster.controller.begin_shutdown(3);
    cluster.advance(20);
    cluster[1].produce_values(A, &["b"]);
    cluster.settle();
    assert_eq!(cluster.log(3, A), ["a", "b"]);
    send_fetch(&cluster, 1, follower_fetch(&cluster, 2, 2, 0));
    assert_eq!(proposals(&cluster).len(), 0);
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(cluster.isr(A), [1, 2]);
}

/// KIP-841. The leader has yet to learn that the follower is fenced.
#[test]
fn a_refused_proposal_holds_the_watermark_no_longer() {
    let cluster = start(&[1, 2], &[]);
    leave_behind(&cluster, 2);
    disturb_leader(&cluster, ApiKey::AlterPartition, Trouble::HeldRequests);
    disturb_leader(&cluster, ApiKey::Fetch, Trouble::Cut);
    cluster.links.cut(2, CONTROLLER);
    cluster.controller.fence(2);
    send_fetch(&cluster, 1, follower_fetch(&cluster, 2, 1, 0));
    let mut write = cluster.begin_write(1, A, &cluster.batch(&["b"]));
    cluster.settle();
    assert_eq!(outcome(&mut write), None);
    cluster.links.heal_api(ApiKey::AlterPartition);
    cluster.advance(20);
    assert_eq!(
        (cluster.isr(A), outcome(&mut write)),
        (vec![1], Some(Ok(Offset(1))))
    );
}

/// KAFKA-13790.
#[test]
fn an_update_with_a_lower_partition_epoch_is_ignored() {
    let cluster = start(&[1, 2], &[SHORT_LAG]);
    let controller = &cluster.controller;
    cluster.isolate(2);
    cluster.write_to_leader(1, A, &["b"]);
    disturb_leader(&cluster, ApiKey::Fetch, Trouble::Cut);
    cluster.settle();
    let after_shrinking = controller.end_offset();
    send_fetch(&cluster, 1, follower_fetch(&cluster, 2, 2, 0));
    assert_eq!(proposals(&cluster), [vec![1], vec![1, 2]]);

    // Only now does the metadata tell the leader of the ISR without broker 2.
    controller.commit_until(Some(after_shrinking));
    cluster.links.heal(1, CONTROLLER);
    cluster.advance(100);
    assert_eq!(
        cluster[1].broker.metadata().topic("a").unwrap().partitions[0].isr,
        [1]
    );
    let mut write = cluster.begin_write(1, A, &cluster.batch(&["c"]));
    cluster.advance(1100);
    assert_eq!((outcome(&mut write), proposals(&cluster).len()), (None, 0));
}

/// KIP-966.
#[test]
fn after_an_unclean_stop_a_broker_leaves_the_eligible_replicas() {
    let mut cluster = Cluster::new(&[]);
    cluster.create_topic("a", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    cluster.isolate(2);
    let eligible = |it: &Cluster| Vec::from_iter(it.controller.partition(A).eligible_leaders());
    let epoch = cluster.controller.broker_epoch(2);
    cluster.stop(2);
    cluster.start(2);
    assert_eq!(eligible(&cluster), [2]);
    // The record of the clean stop before must not speak for this one.
    cluster.cut_power(2);
    cluster.fence_and_start(2);
    assert_eq!(eligible(&cluster), [0; 0]);
    let registrations = cluster
        .links
        .take_sent::<BrokerRegistrationRequest>(2, CONTROLLER);
    let told = Vec::from_iter(registrations.iter().map(|it| it.previous_broker_epoch));
    assert_eq!(told, [-1, epoch, -1]);
}

/// KIP-704.
#[test]
fn the_last_replica_comes_back_as_a_recovering_leader_and_clears_that_state() {
    let mut cluster = start(&[1, 2], &[]);
    leave_behind(&cluster, 2);
    cluster[1].produce_values(A, &["b"]);
    cluster.cut_power(1);
    cluster.controller.fence(1);
    assert_eq!(cluster.controller.partition(A).leader, NO_LEADER);
    disturb_leader(&cluster, ApiKey::AlterPartition, Trouble::HeldRequests);
    cluster.start(1);
    cluster.settle();
    let partition = cluster.controller.partition(A);
    assert_eq!((partition.leader, partition.is_recovering()), (1, true));
    cluster.links.heal(1, CONTROLLER);
    cluster.settle();
    assert!(!cluster.controller.partition(A).is_recovering());
    assert_eq!(proposals(&cluster), [[1]]);
    cluster.links.heal_all();
    cluster.settle();
    cluster.assert_replicated(A, &["a", "b"]);
}

#[test]
fn a_leader_whose_disk_fails_has_the_controller_elect_another() {
    let cluster = start(&[1, 2], &[]);
    cluster.disks[&1].inject(
        DiskFault::FailedWrite { after: 0 },
        fastrand::Rng::with_seed(0),
    );
    let refused = cluster[1].produce(A, &cluster.batch(&["refused"]));
    assert_eq!(refused, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    cluster.settle();
    assert_eq!(cluster.isr(A), [2]);
    assert_eq!(cluster[2].produce_values(A, &["b"]), Offset(1));
}
