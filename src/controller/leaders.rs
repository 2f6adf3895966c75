//! Changes a partition's leader. One node never has cause to, so only tests do.

use super::shard::Controller;
use crate::metadata::Record;
use crate::metadata::records::PartitionChangeRecord;
use crate::types::{Handle, PartitionId, Reply, Timestamp};

#[derive(Debug, serde::Serialize)]
pub struct ChangeLeader {
    pub partition: PartitionId,
    /// A node id, or -1 for none.
    pub leader: i32,
}

impl Handle<ChangeLeader> for Controller {
    type Output = ();

    fn handle(&mut self, change: ChangeLeader, reply: Reply<()>, now: Timestamp) {
        let record = Record::PartitionChange(PartitionChangeRecord {
            topic_id: change.partition.topic,
            partition_id: change.partition.index,
            leader: change.leader,
            ..Default::default()
        });
        self.operate(false, reply, now, |controller| {
            controller.write(&[record], "leader.changed", format!("{change:?}"), now);
            Ok(())
        });
    }
}
