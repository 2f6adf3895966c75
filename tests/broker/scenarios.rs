//! Each scenario checks its own claims, so playing it is a test of the broker.

use crate::experiment::experiment;

/// Plays under both protocols, and expects these excerpts of the log and the claims, in order.
fn play(name: &str, excerpts: &[&str]) {
    let done = experiment(&format!("--scenario {name} --protocol v1,v2"), &[]);
    assert_eq!(done.status, Some(0), "{}{}", done.output, done.errors);
    let stories: Vec<_> = done.output.split("PASS: every claim held").collect();
    assert_eq!(stories.len(), 3, "{}", done.output);
    for story in &stories[..2] {
        excerpts.iter().fold(*story, |rest, excerpt| {
            let found = rest.split_once(excerpt);
            found
                .unwrap_or_else(|| panic!("no {excerpt:?} in its place in:\n{story}"))
                .1
        });
    }
}

#[test]
fn commit() {
    play(
        "commit",
        &[
            "✓ read_committed sees nothing",
            "→ PrepareCommit",
            "COMMIT marker",
            "→ CompleteCommit",
            "✓ read_committed sees order-1, payment-1",
        ],
    );
}

#[test]
fn abort() {
    play(
        "abort",
        &["ABORT marker", "✓ read_committed sees order-2\n"],
    );
}

#[test]
fn fence() {
    play(
        "fence",
        &[
            "fenced: client new",
            "✓ its commit is refused with PRODUCER_FENCED",
        ],
    );
}

#[test]
fn timeout() {
    play(
        "timeout",
        &[
            "✓ read_committed sees nothing",
            "timeout: it was open",
            "✓ read_committed sees from-quick\n",
        ],
    );
}

#[test]
fn duplicate() {
    play(
        "duplicate",
        &["rule 1 fired", "already at offset 0", "✓ the resent batch"],
    );
}

#[test]
fn out_of_order() {
    play(
        "out-of-order",
        &[
            "OUT_OF_ORDER_SEQUENCE_NUMBER",
            "sees order-1, order-2, order-3",
        ],
    );
}

#[test]
fn crash_after_prepare() {
    play(
        "crash-after-prepare",
        &[
            "the broker is gone",
            "✓ no record is released",
            "resumed after a restart",
            "✓ the repeated commit",
        ],
    );
}

#[test]
fn crash_between_markers() {
    play(
        "crash-between-markers",
        &[
            "the broker is gone",
            "✓ one record is committed",
            "resumed after a restart",
            "sees order-1, payment-1, shipment-1",
        ],
    );
}

#[test]
fn consume_transform_produce() {
    play(
        "consume-transform-produce",
        &[
            "adds __consumer_offsets-0",
            "UNSTABLE_OFFSET_COMMIT",
            "✓ the group is at offset 1",
        ],
    );
}

#[test]
fn late_end_txn() {
    let done = experiment("--scenario late-end-txn", &[]);
    assert_eq!(done.status, Some(0), "{}{}", done.output, done.errors);
    let (v1, v2) = done.output.split_once("late-end-txn (V2)").unwrap();
    assert!(
        v1.contains("✓ read_committed sees order-1, order-2\n"),
        "{v1}"
    );
    assert!(v2.contains("✓ read_committed sees order-1\n"), "{v2}");
}

#[test]
fn coordinator_failover() {
    play(
        "coordinator-failover",
        &[
            "✓ read_committed sees order-1\n",
            "is killed",
            "→ CompleteCommit",
            "✓ read_committed sees order-1, payment-1, shipment-1",
            "✓ there one record is committed, and two are open",
            "✓ now all three are committed there too",
        ],
    );
}

#[test]
fn leader_failover() {
    play(
        "leader-failover",
        &[
            "is killed",
            "leads in leader epoch 1",
            "already at offset 1",
            "✓ read_committed sees order-1, order-2, order-3\n",
        ],
    );
}

#[test]
fn zombie_coordinator() {
    play(
        "zombie-coordinator",
        &[
            "is cut",
            "→ CompleteCommit",
            "coordinator epoch 0 is older than",
            "✓ the old marker is refused with TRANSACTION_COORDINATOR_FENCED",
            "✓ read_committed sees order-1\n",
        ],
    );
}

#[test]
fn unclean_election() {
    play(
        "unclean-election",
        &[
            "✓ read_committed sees order-1, order-2, payment-2",
            "✓ orders-0 has no leader",
            "elected without being in sync",
            "✓ read_committed sees order-1, order-3, payment-2",
            "truncates its log",
        ],
    );
}

#[test]
fn a_lone_brokers_story_also_plays_on_a_cluster() {
    for (flags, excerpt) in [
        (
            "--nodes 3 --scenario crash-between-markers",
            "Another node becomes",
        ),
        (
            "--nodes 1 --scenario crash-after-prepare",
            "The broker restarts",
        ),
        ("--nodes 3 --scenario consume-transform-produce", "| node "),
    ] {
        let done = experiment(flags, &[]);
        assert_eq!(done.status, Some(0), "{}{}", done.output, done.errors);
        assert!(done.output.contains(excerpt), "{}", done.output);
    }
    let done = experiment("--nodes 1 --scenario leader-failover", &[]);
    assert_eq!(done.status, Some(2));
    assert!(done.errors.contains("needs 3 nodes"), "{}", done.errors);
}

#[test]
fn a_claim_that_fails_ends_the_story() {
    // Without its fault rule, the story loses no reply.
    let done = experiment("--scenario duplicate", &["klamm.faults.rules="]);
    assert_eq!(done.status, Some(1), "{}{}", done.output, done.errors);
    assert!(
        done.output.contains("FAIL: the resent batch"),
        "{}",
        done.output
    );
}

#[test]
fn a_machine_too_slow_for_the_timeout_gets_more_time() {
    let stall = "klamm.faults.rules=before-request delay ms=2500 api=Produce";
    let done = experiment("--scenario timeout", &[stall]);
    assert_eq!(done.status, Some(0), "{}{}", done.output, done.errors);
    assert!(
        done.output.contains("Again, with more time"),
        "{}",
        done.output
    );
}
