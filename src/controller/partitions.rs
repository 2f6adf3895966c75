//! Adding partitions to a topic.

use super::shard::{Controller, MetadataShard};
use crate::metadata::Record;
use crate::protocol::messages::create_partitions::CreatePartitionsTopic;
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Timestamp, internal};

/// Kafka's limit.
pub(super) const PARTITIONS_PER_REQUEST_MAX: i64 = 10_000;

/// The answer has one outcome for each topic, in order.
#[derive(Debug, serde::Serialize)]
pub struct CreatePartitions {
    pub topics: Vec<CreatePartitionsTopic>,
    pub validate_only: bool,
    /// An error if the disk has no room for new partitions.
    pub disk_room: ApiResult<()>,
}

impl Handle<CreatePartitions> for Controller {
    type Output = Vec<ApiResult<()>>;

    fn handle(&mut self, request: CreatePartitions, reply: Reply<Self::Output>, now: Timestamp) {
        self.operate(request.validate_only, reply, now, |controller| {
            let added = request.topics.iter().filter_map(|wanted| {
                let current = controller.head.topic(&wanted.name)?.partition_count();
                Some((i64::from(wanted.count) - i64::from(current)).max(0))
            });
            if added.sum::<i64>() > PARTITIONS_PER_REQUEST_MAX {
                let reason = "one request may add at most 10,000 partitions";
                return Err(ErrorCode::POLICY_VIOLATION.because(reason));
            }
            let grow = |topic| controller.grow_topic(topic, &request.disk_room, now);
            Ok(request.topics.iter().map(grow).collect())
        });
    }
}

impl MetadataShard {
    fn grow_topic(
        &mut self,
        wanted: &CreatePartitionsTopic,
        disk_room: &ApiResult<()>,
        now: Timestamp,
    ) -> ApiResult<()> {
        let (name, count) = (&wanted.name, wanted.count);
        let topic = self.head.topic(name);
        let topic = topic.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let current = topic.partition_count();
        if count <= current {
            return Err(
                ErrorCode::INVALID_PARTITIONS.because(match count == current {
                    true => format!("topic {name} has that many partitions already"),
                    false => {
                        format!("topic {name} cannot shrink from {current} partitions to {count}")
                    }
                }),
            );
        }
        if internal::is_internal(name) {
            // Kafka allows it, and then looks for every group and transaction in the wrong place.
            let reason = format!("the keys of {name} are placed by its partition count");
            return Err(ErrorCode::INVALID_REQUEST.because(reason));
        }
        let (id, added) = (topic.id, count - current);
        let model = topic.partitions.first();
        let factor = model.map_or(1, |it| it.replicas.len() - it.removing_replicas.len());
        let assignments = match &wanted.assignments {
            None => self.place(added, factor)?,
            Some(given) if given.len() != added as usize => {
                return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(format!(
                    "there are {} assignments for {added} new partitions",
                    given.len()
                )));
            }
            Some(given) => {
                (given.iter()).try_for_each(|it| self.check_assignment(&it.broker_ids, factor))?;
                given.iter().map(|it| it.broker_ids.clone()).collect()
            }
        };
        self.check_room_for(added)?;
        disk_room.clone()?;
        let records: Vec<Record> = self.new_partitions(id, current, assignments).collect();
        let line = format!("grew topic {name} from {current} to {}", partitions(count));
        self.write(&records, "topic.grown", line, now);
        Ok(())
    }

    pub(super) fn check_room_for(&self, added: i32) -> ApiResult<()> {
        let (existing, limit) = (
            self.head.partition_count() as i32,
            self.config.max_partitions,
        );
        match added <= limit - existing {
            true => Ok(()),
            false => Err(ErrorCode::POLICY_VIOLATION.because(format!(
                "the {} has {}, and klamm.max.partitions ({limit}) leaves no room for {added} more",
                if self.is_lone() { "broker" } else { "cluster" },
                partitions(existing)
            ))),
        }
    }
}

/// A count in words, for the log.
pub(super) fn partitions(count: i32) -> String {
    format!("{count} partition{}", if count == 1 { "" } else { "s" })
}
