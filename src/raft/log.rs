//! openraft's log store: all of it in memory, where snapshots keep it small, and every change on disk.

use std::cell::RefCell;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::rc::Rc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogState, RaftLogReader};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use super::log_writer::{self, Done, Write};
use super::runtime::spawn;
use super::stored::Stored;
use super::types::{Entry, LogId, Snapshot, Types, Vote};
use crate::storage::RaftFile;

/// A request to a follower takes no further entry once it has this much.
const REQUEST_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct RaftLog {
    stored: Rc<RefCell<Stored>>,
    writes: UnboundedSender<(Write, Done)>,
}

impl RaftLog {
    /// `file` must hold `stored`.
    pub fn start(stored: Stored, file: RaftFile) -> Self {
        let (writes, queue) = unbounded_channel();
        drop(spawn(log_writer::serve(file, queue)));
        let stored = Rc::new(stored.into());
        Self { stored, writes }
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        self.stored.borrow().snapshot.clone()
    }

    /// The new file has none of the entries that the snapshot covers. An older snapshot is dropped.
    pub async fn save_snapshot(&self, snapshot: Snapshot) -> io::Result<()> {
        if snapshot.meta.last_log_id <= self.stored.borrow().snapshot_id() {
            return Ok(());
        }
        self.stored.borrow_mut().snapshot = Some(snapshot);
        let frame = self.stored.borrow().first_frame();
        self.write(Write::Replace(frame)).await
    }

    async fn write(&self, write: Write) -> io::Result<()> {
        let (sender, written) = oneshot::channel();
        let done = Box::new(|outcome| drop(sender.send(outcome)));
        let _ = self.writes.send((write, done));
        written.await.map_err(io::Error::other)?
    }

    /// Makes the vote durable, and the log's end.
    async fn write_state(&self) -> io::Result<()> {
        let change = {
            let stored = self.stored.borrow();
            stored.change_after(stored.last_id().max(stored.snapshot_id()))
        };
        self.write(Write::Change(change)).await
    }
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug,
    {
        let stored = self.stored.borrow();
        let from = (range.start_bound().cloned(), std::ops::Bound::Unbounded);
        let entries = stored.entries.range(from);
        let entries = entries.take_while(|(index, _)| range.contains(index));
        Ok(entries.map(|(_, it)| it.clone()).collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let (mut entries, mut size_bytes) = (self.try_get_log_entries(start..end).await?, 0);
        entries.retain(|entry| {
            let has_room = size_bytes < REQUEST_BYTES;
            if let EntryPayload::Normal(proposal) = &entry.payload {
                size_bytes += proposal.0.header.size_bytes;
            }
            has_room
        });
        Ok(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(Some(self.stored.borrow().vote))
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let stored = self.stored.borrow();
        Ok(LogState {
            last_purged_log_id: stored.purged_id,
            last_log_id: stored.last_id(),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.stored.borrow_mut().vote = *vote;
        self.write_state().await
    }

    async fn save_committed(&mut self, id: Option<LogId>) -> io::Result<()> {
        self.stored.borrow_mut().committed_id = id;
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.stored.borrow().committed_id)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry>,
    {
        let mut stored = self.stored.borrow_mut();
        let previous_id = stored.last_id().max(stored.snapshot_id());
        (stored.entries).extend(entries.into_iter().map(|it| (it.log_id.index, it)));
        let write = Write::Change(stored.change_after(previous_id));
        let done = Box::new(|outcome| flushed.io_completed(outcome));
        let _ = self.writes.send((write, done));
        Ok(())
    }

    async fn truncate_after(&mut self, id: Option<LogId>) -> io::Result<()> {
        self.stored.borrow_mut().truncate_after(id);
        self.write_state().await
    }

    /// The file lost these entries when it got the snapshot that covers them.
    async fn purge(&mut self, id: LogId) -> io::Result<()> {
        let mut stored = self.stored.borrow_mut();
        stored.entries = stored.entries.split_off(&(id.index + 1));
        stored.purged_id = Some(id);
        Ok(())
    }
}
