//! Acts on what the quorum has committed: shows it to this node's handlers, has snapshots made, and
//! keeps `__cluster_metadata-0` for the tools that read it.

use std::sync::Arc;

use super::peers::ACTOR;
use crate::broker::cluster::Outage;
use crate::broker::node::Broker;
use crate::raft::Raft;
use crate::storage::MetadataLog;
use crate::types::Offset;

const WRITE_BYTES: usize = 1 << 20;
const RETRY_MS: i64 = 1000;

pub(super) async fn follow_commits(node: impl Broker, raft: Raft) {
    let Some(quorum) = node.quorum() else { return };
    loop {
        let changed = quorum.applied.changed.notified();
        show_commits(&node);
        if quorum.applied.needs_snapshot() && raft.trigger().snapshot().await.is_err() {
            return;
        }
        changed.await;
    }
}

pub(super) fn show_commits(node: &impl Broker) {
    if let Some(quorum) = node.quorum()
        && quorum.applied.end_offset() != node.metadata().offset + 1
    {
        node.node().set_metadata(Arc::new(quorum.applied.image()));
    }
}

/// Nothing reads these files back, so they are written anew at each start and each snapshot.
pub(super) async fn keep_files(node: impl Broker, files: MetadataLog) {
    const WORK: &str = "write the metadata log's files";
    let Some(quorum) = node.quorum() else { return };
    let (applied, mut outage) = (&quorum.applied, Outage::default());
    // Where the segment starts, and where it ends.
    let mut written: Option<(Offset, Offset)> = None;
    loop {
        let (changed, checkpoint) = (applied.changed.notified(), applied.checkpoint());
        let start = checkpoint.as_ref().map_or(Offset(0), |it| it.id.end_offset);
        let files = files.clone();
        let outcome = match written.filter(|(at, _)| *at == start) {
            // Until there are records, the directory may hold those that Kafka's format tool chose.
            current if current.map_or(Offset(0), |it| it.1) == applied.end_offset() => {
                changed.await;
                continue;
            }
            Some((_, end)) => {
                let (batches, end) = applied.batches_from(end, WRITE_BYTES);
                let append = move || files.append(start, &batches);
                node.offload(append).await.map(|()| end)
            }
            None => {
                let named = checkpoint.map(|it| (it.id.file_name(), it.bytes));
                let start_over = move || {
                    files.start_over(named.as_ref().map(|(name, it)| (&**name, &**it)), start)
                };
                node.offload(start_over).await.map(|()| start)
            }
        };
        written = outcome.as_ref().ok().map(|end| (start, *end));
        match outcome {
            Ok(_) => outage.end(ACTOR, WORK),
            Err(error) => {
                outage.begin(ACTOR, WORK, &error);
                node.sleep_ms(RETRY_MS).await;
            }
        }
    }
}
