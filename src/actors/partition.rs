//! The partition actor: one for each partition, and the only writer of its log.
//!
//! Its rules are in `partition/`, and `broker/partition_effects.rs` carries out its effects.
//!
//! Writing:
//!
//! - `Append`: checks a batch against its producer's state, and appends it.
//! - `BeginVerification`: gives a transactional write a guard, which a marker voids.
//! - `WriteTxnMarker`: appends a COMMIT or ABORT marker; phase two of EndTxn.
//! - `RetryOnNoSpace<Append>`: an append that waits for disk space instead of failing.
//! - `RetryOnNoSpace<WriteTxnMarker>`: the same for a marker.
//!
//! Reading:
//!
//! - `Fetch`: finds the records from an offset on, and can wake a fetch that waits for more.
//! - `ListOffset`: finds the first or last offset, or the one for a timestamp.
//! - `EndOfEpoch`: finds the offset at which a leader epoch ends.
//! - `ReadLog`: gives the whole log to a coordinator that is loading it.
//! - `ReportFailure`: tells of a read of its files that failed elsewhere.
//! - `DescribePartition`: gives its offsets and size, or the reason why it is offline.
//! - `DescribeProducers`: lists its producers and their open transactions.
//! - `ViewRecords`: gives what is needed to tell committed, aborted and open records apart.
//!
//! Share groups:
//!
//! - `AcquireRecords`: locks records for a member, and finds their batches.
//! - `Acknowledge`: accepts, releases, rejects or renews records that a member holds.
//! - `LeaveShare`: takes back the records of a member whose share session has ended.
//! - `DescribeShare`: tells who holds which record, and why it came back.
//! - `ShareStateRead`: the share coordinator has told how far a group has got.
//! - `ShareStateWritten`: it has stored acknowledgements, or has failed to.
//!
//! Replication:
//!
//! - `FollowerFetch`: the leader notes how far a follower has got, and finds the records after that.
//! - `GetFetchPosition`: a follower tells where to fetch from, once it has stored all before that.
//! - `AppendAsFollower`: appends the leader's batches as they are.
//! - `Truncate`: cuts off the end of a log that has diverged, and rebuilds the producers' state.
//! - `OutOfRange`: brings a follower's log back within the leader's.
//!
//! Removing records:
//!
//! - `DeleteRecords`: moves the start of the log forward.
//! - `AwaitLowWatermark`: waits until the followers have done so too.
//! - `ApplyRetention`: removes segments by `retention.ms` and `retention.bytes`.
//! - `Trim`: removes the segments of the metadata log that a snapshot covers.
//! - `GetCleanableRatio`: tells whether the log is due for compaction, and how urgently.
//! - `Compact`: runs one pass of the log cleaner.
//! - `ExpireProducers`: forgets the producers that have been idle for too long.
//!
//! Its life:
//!
//! - `Reconfigure`: takes its settings, role and replicas from new metadata.
//! - `Flush`: syncs the log's files, and takes a producer snapshot if one is due.
//! - `FinalFlush`: the same for a clean stop.
//! - `Close`: lets go of the files, because the topic is deleted or the replica has moved.
//!
//! From its own effects:
//!
//! - `Opened`: the log has been opened.
//! - `PartitionAltered`: the controller has answered a proposed change of the ISR.
//! - `Synced`: a sync has ended.
//! - `TaskStepped`: a step of compaction or of other work on the files has ended.

use super::machine::{MachineActor, assert_actor};
use crate::partition::Partition;

pub type PartitionActor = MachineActor<Partition>;

const _: () = assert_actor::<PartitionActor>();
