//! What a power cut leaves of a replica, and what it must not bring back.

use super::*;
use crate::sim::cluster::{BROKERS, outcome};
use crate::storage::DiskFault;

#[test]
fn a_follower_reports_only_what_is_on_its_disk() {
    for (durability, is_answered) in [("sync", false), ("process", true)] {
        let cluster = start(&[1, 2], &[("klamm.durability", durability)]);
        cluster.slow_down(2, 1 << 40);
        let mut write = cluster.begin_write(1, A, &cluster.batch(&["b"]));
        cluster.settle();
        assert_eq!(cluster.log(2, A), ["a", "b"]);
        assert_eq!(outcome(&mut write).is_some(), is_answered, "{durability}");
    }
}

#[test]
fn a_truncation_that_hangs_holds_up_no_other_partition_for_long() {
    let cluster = start(&BROKERS, &[("klamm.durability", "process")]);
    let b = ("b", 0);
    cluster.create_topic("b", &[&[2, 1]], &[]);
    cluster.isolate(1);
    cluster.write_to_leader(1, A, &["old"]);
    cluster.elect(A, 2);
    cluster.slow_down(1, 1 << 40);
    cluster.links.heal_all();
    cluster.advance(2000);

    cluster.write_to_leader(2, b, &["new"]);
    cluster.advance(1500);
    assert!(cluster.try_describe(1, A).is_none());
    assert_eq!(cluster.log(1, b), ["new"]);
}

#[test]
fn without_syncs_a_new_epoch_costs_none_and_a_restart_finds_it_in_the_log() {
    let mut cluster = start(&[1, 2], &[("klamm.durability", "process")]);
    cluster.elect(A, 2);
    cluster[2].produce_values(A, &["b"]);
    cluster.settle();
    let files = |cluster: &Cluster| cluster.files(1, A, "leader-epoch-checkpoint");
    assert_eq!(files(&cluster), []);

    cluster.kill(1);
    cluster.fence_and_start(1);
    cluster.settle();
    cluster.assert_replicated(A, &["a", "b"]);
    assert_eq!(files(&cluster)[0].1, "0\n2\n0 0\n1 1\n");
}

#[test]
fn an_acks_all_write_outlives_a_power_cut_of_every_node() {
    for seed in 0..12 {
        let journal = ("klamm.journal.bytes", ["0", "65536"][seed as usize % 2]);
        let mut cluster = start_with_seed(seed, &BROKERS, &[journal]);
        // A new epoch's first write takes another way to the disk.
        let leader = BROKERS[seed as usize % 3];
        cluster.elect(A, leader);
        cluster.settle();
        BROKERS.into_iter().for_each(|id| cluster.slow_down(id, 50));
        let values = &["a", "b", "c"][..2 + seed as usize / 6];
        for value in &values[1..] {
            cluster[leader].produce_values(A, &[value]);
        }
        for id in BROKERS {
            cluster.cut_power(id);
            cluster.isolate(id);
        }
        for id in BROKERS {
            cluster.fence_and_start(id);
            assert_eq!(cluster.log(id, A), values, "seed {seed}, broker {id}");
        }
    }
}

/// Broker 1 follows again, with batches in its journal that no other replica has.
fn depose_with_a_tail(seed: u64) -> Cluster {
    let cluster = start_with_seed(seed, &BROKERS, &[]);
    cluster.isolate(1);
    cluster.write_to_leader(1, A, &["old", "old"]);
    cluster.elect(A, 2);
    cluster
}

/// What broker 1 finds after a power cut, with no leader to correct it.
fn log_after_power_cut(cluster: &mut Cluster) -> Vec<String> {
    cluster.cut_power(1);
    cluster.isolate(1);
    cluster.fence_and_start(1);
    cluster.log(1, A)
}

#[test]
fn the_journal_does_not_bring_truncated_batches_back() {
    for seed in 0..3 {
        let mut cluster = depose_with_a_tail(seed);
        cluster.links.heal_all();
        cluster.settle();
        assert_eq!(log_after_power_cut(&mut cluster), ["a"]);
    }
}

#[test]
fn a_replica_that_is_moved_away_and_back_gets_nothing_old_from_the_journal() {
    for is_down_when_moved in [false, true] {
        let mut cluster = depose_with_a_tail(0);
        if is_down_when_moved {
            cluster.kill(1);
        }
        cluster.controller.reassign(A, &[2, 3]);
        if is_down_when_moved {
            cluster.fence_and_start(1);
        }
        cluster.advance(100);
        assert_eq!(cluster.files(1, A, ""), []);
        cluster.controller.reassign(A, &[2, 3, 1]);
        cluster.links.heal_all();
        cluster.settle();
        cluster.assert_replicated(A, &["a"]);
        assert_eq!(log_after_power_cut(&mut cluster), ["a"]);
    }
}

#[test]
fn a_replica_that_starts_over_with_no_records_keeps_its_offset_through_a_power_cut() {
    for seed in 0..8 {
        let mut cluster = depose_with_a_tail(seed);
        leave_behind(&cluster, 1);
        for value in ["b", "c", "d"] {
            cluster[2].produce_values(A, &[value]);
        }
        assert_eq!(super::cleanup::delete_records(&cluster, 2, 4), Ok(4));
        cluster.links.heal_all();
        cluster.settle();
        assert_eq!(log_after_power_cut(&mut cluster), [""; 0]);
        assert_eq!(cluster.describe(1, A).log_end_offset.0, 4, "seed {seed}");
    }
}

#[test]
fn a_replica_that_starts_over_keeps_its_offset_through_a_shortage() {
    for seed in 0..12 {
        let cluster = depose_with_a_tail(seed);
        leave_behind(&cluster, 1);
        for value in ["b", "c", "d"] {
            cluster[2].produce_values(A, &[value]);
        }
        assert_eq!(super::cleanup::delete_records(&cluster, 2, 4), Ok(4));
        let disk = cluster.disks[&1].clone();
        let shortage = DiskFault::FullDisk { percent: 25 };
        disk.inject(shortage, fastrand::Rng::with_seed(seed));
        cluster.links.heal_all();
        // Once the old log is gone, the leader is out of reach again and cannot correct it.
        let is_waiting = || !cluster.files(1, A, "00000000.log").is_empty();
        for _ in (0..60_000).take_while(|_| is_waiting()) {
            cluster.advance(1);
        }
        assert!(!is_waiting(), "seed {seed}");
        cluster.isolate(1);
        disk.heal();
        cluster.settle();
        assert_eq!(cluster.describe(1, A).log_end_offset.0, 4, "seed {seed}");
    }
}

/// Its fetch from that offset may have got it into the ISR already.
#[test]
fn a_replica_that_starts_over_at_its_own_end_keeps_that_wherever_it_is_interrupted() {
    let is_finished = |after| {
        let mut cluster = start(&[1, 2], &[]);
        cluster.isolate(1);
        cluster.write_to_leader(1, A, &["lost"]);
        cluster.controller.fence(1);
        cluster.settle();
        cluster[2].produce_values(A, &["b"]);
        assert_eq!(super::cleanup::delete_records(&cluster, 2, 2), Ok(2));
        let halt = DiskFault::Halt { after };
        cluster.disks[&1].inject(halt, fastrand::Rng::with_seed(0));
        cluster.links.heal_all();
        cluster.settle();
        let left = log_after_power_cut(&mut cluster);
        assert_eq!(
            cluster.describe(1, A).log_end_offset.0,
            2,
            "after {after} calls"
        );
        left.is_empty()
    };
    assert!((0..200).any(is_finished));
}

#[test]
fn a_replica_that_starts_over_gets_nothing_old_from_the_journal() {
    let mut cluster = depose_with_a_tail(0);
    leave_behind(&cluster, 1);
    for value in ["b", "c", "d", "e"] {
        cluster[2].produce_values(A, &[value]);
    }
    assert_eq!(super::cleanup::delete_records(&cluster, 2, 4), Ok(4));
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(log_after_power_cut(&mut cluster), ["e"]);
}
