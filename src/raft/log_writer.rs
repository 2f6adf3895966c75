//! Writes the changes of a Raft log in order. Those that gather during one sync share the next.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc::UnboundedReceiver;

use super::runtime::{offload, sleep};
use super::stored::{Change, encode};
use crate::storage::{RaftFile, StorageError};

const SHORTAGE_RETRY: Duration = Duration::from_millis(200);

pub enum Write {
    Change(Change),
    /// The first frame of a new file, which holds every earlier change.
    Replace(Bytes),
}

/// Called once the write is durable, or has failed for good.
pub type Done = Box<dyn FnOnce(io::Result<()>)>;

pub async fn serve(mut file: RaftFile, mut queue: UnboundedReceiver<(Write, Done)>) {
    let (mut writes, mut failure) = (Vec::new(), None);
    while queue.recv_many(&mut writes, usize::MAX).await > 0 {
        let (mut first, mut changes, mut waiters) = (None, Vec::new(), Vec::new());
        for (write, done) in writes.drain(..) {
            match write {
                Write::Change(change) => changes.push(change),
                Write::Replace(frame) => (first, changes) = (Some(frame), Vec::new()),
            }
            waiters.push(done);
        }
        let replace = first.map(|it| (RaftFile::replace as Operation, it));
        let append =
            (!changes.is_empty()).then(|| (RaftFile::append as Operation, encode(&changes)));
        for (operation, frame) in replace.into_iter().chain(append) {
            // After a failed sync nothing is known of the file.
            if failure.is_none() {
                (file, failure) = write(file, operation, frame).await;
            }
        }
        let outcome =
            || (failure.as_ref()).map_or(Ok(()), |it| Err(io::Error::other(it.to_string())));
        waiters.into_iter().for_each(|done| done(outcome()));
    }
}

type Operation = fn(&mut RaftFile, &[u8]) -> Result<(), StorageError>;

/// Waits for as long as space or descriptors are short.
async fn write(
    mut file: RaftFile,
    operation: Operation,
    frame: Bytes,
) -> (RaftFile, Option<StorageError>) {
    let mut has_warned = false;
    loop {
        let frame = frame.clone();
        let (outcome, returned) = offload(move || (operation(&mut file, &frame), file)).await;
        file = returned;
        match outcome {
            Err(error) if error.is_shortage() => {
                if !std::mem::replace(&mut has_warned, true) {
                    let event = "storage.failed";
                    tracing::warn!(actor = "quorum", event, "{error}; the Raft log waits");
                }
                sleep(SHORTAGE_RETRY).await;
            }
            outcome => return (file, outcome.err()),
        }
    }
}
