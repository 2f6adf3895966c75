//! The `_requests` files go through the wire format, on a simulated broker. Each other test is a
//! script: what happens, and the replies that leave the coordinator because of it.

mod bench;
mod classic;
mod consumer;
mod crowds;
mod failover;
mod formats;
pub mod group_requests;
mod joins_in_a_row;
pub mod offset_requests;
mod offsets;

use self::bench::Bench;
use crate::types::{ErrorCode, TxnResult};

/// A client's name. `a/i` is client `a` as the static instance `i`.
type Who = &'static str;

/// Everything concerns the group `g`, and offsets are those of `t-0`. `t` starts with 4 partitions.
#[derive(Clone, Copy, Debug)]
enum Do {
    /// JoinGroup at a version, with a session of 10 s and a rebalance timeout of 30 s.
    JoinAt(i16, Who, &'static [&'static str]),
    Join(Who),
    Sync(Who),
    Beat(Who),
    Leave(Who),
    /// A first ConsumerGroupHeartbeat, for a topic or, with a `*` in it, a regular expression.
    Subscribe(Who, &'static str),
    /// A heartbeat with no news, at the epoch that the client last heard of.
    Poll(Who),
    /// The same, reporting the last assignment as owned.
    Own(Who),
    PollAt(Who, i32),
    /// The empty name is a client outside the group.
    Commit(Who, i64),
    /// By a producer id.
    TxnCommit(i64, Who, i64),
    End(i64, TxnResult),
    Fetch,
    DeleteOffset,
    DeleteGroup,
    List,
    /// Creates or grows a topic.
    Topic(&'static str, i32),
    DeleteTopic(&'static str),
    WaitSeconds(i64),
    /// The log completes no write until `Flush`.
    Stall,
    Flush,
    /// The log's next answer.
    Fail(ErrorCode),
    /// Also checks that the whole log and its compacted form give the same groups.
    Restart,
}

fn play(script: &[(Do, &str)]) {
    play_with(&[], script);
}

fn play_with(settings: &[(&str, &str)], script: &[(Do, &str)]) {
    let mut bench = Bench::new(settings);
    for (line, (action, expected)) in script.iter().enumerate() {
        let replies = bench.perform(*action).join("; ");
        assert_eq!(replies, *expected, "step {line}, {action:?}");
    }
}
