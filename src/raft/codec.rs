//! Between openraft's values and the wire's, which the file of the Raft log also holds.
//!
//! Reading refuses what openraft would take for a broken invariant.

use std::collections::{BTreeMap, BTreeSet};

use openraft::EntryPayload;

use super::types::{
    Checkpoint, Entry, LogId, Membership, Proposal, Snapshot, SnapshotMeta, StoredMembership, Vote,
};
use crate::metadata::SnapshotId;
use crate::protocol::messages::raft as wire;
use crate::record::Batch;
use crate::types::{ApiError, ErrorCode, Offset};

/// No term or index that is taken can overflow by counting on.
const TERM_MAX: i32 = i32::MAX / 2;
const INDEX_MAX: i64 = i64::MAX / 2;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} is malformed")]
pub struct Malformed(pub &'static str);

impl From<Malformed> for ApiError {
    fn from(error: Malformed) -> Self {
        ErrorCode::INVALID_REQUEST.because(error.to_string())
    }
}

pub fn write_vote(vote: &Vote) -> wire::Vote {
    wire::Vote {
        term: vote.leader_id.term,
        candidate: vote.leader_id.voted_for,
        is_granted_by_majority: vote.committed,
    }
}

pub fn read_vote(vote: &wire::Vote) -> Result<Vote, Malformed> {
    match (vote.term, vote.is_granted_by_majority) {
        (0..=TERM_MAX, true) => Ok(Vote::new_committed(vote.term, vote.candidate)),
        (0..=TERM_MAX, false) => Ok(Vote::new(vote.term, vote.candidate)),
        _ => Err(Malformed("a vote")),
    }
}

/// For a request that only a leader sends.
pub fn read_leader(vote: &wire::Vote) -> Result<Vote, Malformed> {
    let vote = read_vote(vote).ok().filter(|it| it.committed);
    vote.ok_or(Malformed("a leader's vote"))
}

pub fn write_id(id: Option<LogId>) -> wire::LogId {
    id.map_or_else(Default::default, |id| wire::LogId {
        term: id.leader_id.term,
        index: id.index as i64,
    })
}

pub fn read_id(id: &wire::LogId) -> Result<Option<LogId>, Malformed> {
    match (id.term, id.index) {
        (-1, -1) => Ok(None),
        (0..=TERM_MAX, 0..=INDEX_MAX) => Ok(Some(LogId::new_term_index(id.term, id.index as u64))),
        _ => Err(Malformed("an entry's id")),
    }
}

/// For an entry that the leader with `vote` can have.
pub fn read_id_of(vote: &Vote, id: &wire::LogId) -> Result<Option<LogId>, Malformed> {
    match id.term <= vote.leader_id.term {
        true => read_id(id),
        false => Err(Malformed("an entry's term")),
    }
}

fn write_membership(membership: &Membership) -> wire::Membership {
    let sets = membership.get_joint_config().iter();
    wire::Membership {
        voter_sets: sets.map(|it| it.iter().copied().collect()).collect(),
        replicas: membership.nodes().map(|(_, it)| it.clone()).collect(),
    }
}

fn read_membership(membership: wire::Membership) -> Result<Membership, Malformed> {
    let sets = Vec::from_iter(membership.voter_sets.into_iter().map(BTreeSet::from_iter));
    let replicas = BTreeMap::from_iter(membership.replicas.into_iter().map(|it| (it.key, it)));
    let membership = (1..=2)
        .contains(&sets.len())
        .then(|| Membership::new(sets, replicas).ok());
    membership.flatten().ok_or(Malformed("a membership"))
}

pub fn write_entry(entry: &Entry) -> wire::Entry {
    let mut written = wire::Entry {
        id: write_id(Some(entry.log_id)),
        ..Default::default()
    };
    match &entry.payload {
        EntryPayload::Blank => {}
        EntryPayload::Normal(Proposal(batch)) => written.batch = batch.to_bytes(),
        EntryPayload::Membership(it) => written.membership = write_membership(it),
    }
    written
}

/// They must follow `previous` without a gap, and be of no later term than `vote`.
pub fn read_entries(
    entries: Vec<wire::Entry>,
    mut previous: Option<LogId>,
    vote: &Vote,
) -> Result<Vec<Entry>, Malformed> {
    let read = |mut entry: wire::Entry| {
        let next_index = previous.map_or(0, |it| it.index + 1);
        let log_id = read_id_of(vote, &entry.id)?;
        let log_id = log_id.filter(|it| it.index == next_index && Some(*it) > previous);
        previous = log_id;
        let log_id = log_id.ok_or(Malformed("the order of the entries"))?;
        let payload = if !entry.batch.is_empty() {
            let batch = Batch::split_from(&mut entry.batch).ok();
            let batch = batch.filter(|it| it.verify().is_ok() && entry.batch.is_empty());
            EntryPayload::Normal(Proposal(batch.ok_or(Malformed("a batch"))?))
        } else if !entry.membership.voter_sets.is_empty() {
            EntryPayload::Membership(read_membership(entry.membership)?)
        } else {
            EntryPayload::Blank
        };
        Ok(Entry { log_id, payload })
    };
    entries.into_iter().map(read).collect()
}

pub fn write_snapshot(Snapshot { meta, snapshot }: &Snapshot) -> wire::Snapshot {
    wire::Snapshot {
        last_id: write_id(meta.last_log_id),
        membership_id: write_id(*meta.last_membership.log_id()),
        membership: write_membership(meta.last_membership.membership()),
        end_offset: snapshot.id.end_offset,
        epoch: snapshot.id.epoch,
        checkpoint: snapshot.bytes.clone(),
    }
}

pub fn read_snapshot(snapshot: wire::Snapshot, vote: &Vote) -> Result<Snapshot, Malformed> {
    let last_log_id = read_id_of(vote, &snapshot.last_id)?;
    let membership_id = read_id(&snapshot.membership_id)?;
    let (end_offset, epoch) = (snapshot.end_offset, snapshot.epoch);
    let is_in_order = membership_id.is_some() && membership_id <= last_log_id;
    if !is_in_order || !(Offset(0)..Offset(INDEX_MAX)).contains(&end_offset) {
        return Err(Malformed("a snapshot"));
    }
    let membership = read_membership(snapshot.membership)?;
    Ok(Snapshot {
        meta: SnapshotMeta {
            last_log_id,
            last_membership: StoredMembership::new(membership_id, membership),
        },
        snapshot: Checkpoint {
            id: SnapshotId { end_offset, epoch },
            bytes: snapshot.checkpoint,
        },
    })
}
