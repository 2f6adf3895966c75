//! A streams group as records: as a KIP-848 group, and one more for its topology.

use super::tasks::{ROLES, Role, Task, Tasks, restored, stored};
use super::{Application, Streams};
use crate::config::GroupConfig;
use crate::coordinator::group::modern::{Current, Details, Progress, Protocol};
use crate::coordinator::group::records::Record;
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::{
    EpochValue, StreamsCurrentValue, StreamsEpochValue, StreamsMemberValue, StreamsTargetValue,
};
use crate::protocol::messages::streams_group_heartbeat::KeyValue;
use crate::types::Text;

const STANDBY_REPLICAS: &str = "num.standby.replicas";
/// Kafka numbers the states of a streams member from 1.
const STATE_BASE: i8 = 1;

impl Details for StreamsMemberValue {
    fn instance_id(&self) -> Option<&Text> {
        self.instance_id.as_ref()
    }
}

impl Protocol for Application {
    type Details = StreamsMemberValue;
    type Work = Task;
    const NAME: &str = "streams";
    const WORK: &str = "task(s)";

    fn epoch_record(&self, epoch: Option<i32>) -> Record {
        let (is_ready, standby_count) = self.basis;
        Record::StreamsEpoch(epoch.map(|epoch| StreamsEpochValue {
            epoch,
            metadata_hash: 0,
            validated_topology_epoch: if is_ready { self.topology.epoch } else { -1 },
            last_assignment_configs: Some(vec![KeyValue {
                key: STANDBY_REPLICAS.into(),
                value: standby_count.to_string().into(),
            }]),
        }))
    }

    fn target_epoch_record(epoch: Option<EpochValue>) -> Record {
        Record::StreamsTargetEpoch(epoch)
    }

    fn member_record(id: Text, details: Option<StreamsMemberValue>) -> Record {
        Record::StreamsMember(id, details)
    }

    fn target_record(id: Text, target: Option<&Tasks>) -> Record {
        let value = target.map(|it| stored(it, None));
        let value = value.map(
            |[active_tasks, standby_tasks, warmup_tasks]| StreamsTargetValue {
                active_tasks,
                standby_tasks,
                warmup_tasks,
            },
        );
        Record::StreamsTarget(id, value)
    }

    fn current_record(id: Text, current: Option<&Current<Task>>) -> Record {
        let value = current.map(|current| {
            let [active_tasks, standby_tasks, warmup_tasks] =
                stored(current.assigned.keys(), Some(&current.assigned));
            let [active, standby, warmup] =
                stored(current.revoking.keys(), Some(&current.revoking));
            StreamsCurrentValue {
                member_epoch: current.epoch,
                previous_member_epoch: current.previous_epoch,
                state: current.progress as i8 + STATE_BASE,
                active_tasks,
                standby_tasks,
                warmup_tasks,
                active_tasks_pending_revocation: active,
                standby_tasks_pending_revocation: standby,
                warmup_tasks_pending_revocation: warmup,
            }
        });
        Record::StreamsCurrent(id, value)
    }

    fn timeouts_ms(details: &StreamsMemberValue, settings: &GroupConfig) -> (i32, i32) {
        (
            settings.streams_session_timeout_ms,
            details.rebalance_timeout_ms,
        )
    }

    /// A task is active in one place, and a process has one directory for it in any role.
    fn is_taken(group: &Streams, id: &Text, (role, task): &Task) -> bool {
        let process_of = |id| &group.members.all()[id].details.process_id;
        ROLES.into_iter().any(|held_as| {
            let mut others = group
                .members
                .holders_of((held_as, task.clone()))
                .filter(|it| *it != id);
            others.any(|it| {
                (*role, held_as) == (Role::Active, Role::Active) || process_of(it) == process_of(id)
            })
        })
    }

    fn on_removed(group: &mut Streams, id: &Text, _: &mut Step) {
        group.own.offsets.remove(id);
        group.own.endpoints_epoch = group.own.endpoints_epoch.wrapping_add(1);
        if !group.has_members() {
            (group.own.stopped_by, group.own.delayed_until) = (None, None);
        }
    }
}

impl Streams {
    pub fn dissolve(self, step: &mut Step) {
        self.write_tombstones([Record::StreamsTopology(None)], step);
    }

    pub fn replay(&mut self, record: Record) {
        match record {
            Record::StreamsEpoch(Some(value)) => {
                let mut configs = value.last_assignment_configs.iter().flatten();
                let standby_count = configs
                    .find(|it| &*it.key == STANDBY_REPLICAS)
                    .and_then(|it| it.value.parse().ok());
                self.epoch = value.epoch;
                self.own.basis = (
                    value.validated_topology_epoch >= 0,
                    standby_count.unwrap_or(0),
                );
            }
            Record::StreamsTargetEpoch(Some(value)) => self.target_epoch = value.epoch,
            Record::StreamsTopology(Some(topology)) => self.own.topology = topology.sorted(),
            Record::StreamsMember(id, details) => self.replay_member(&id, details),
            Record::StreamsTarget(id, value) => {
                let tasks = value
                    .map(|it| restored([&it.active_tasks, &it.standby_tasks, &it.warmup_tasks], 0));
                self.replay_target(id, tasks.map(|it| it.into_keys().collect()));
            }
            Record::StreamsCurrent(id, Some(it)) => {
                let revoking = [
                    &*it.active_tasks_pending_revocation,
                    &it.standby_tasks_pending_revocation,
                    &it.warmup_tasks_pending_revocation,
                ];
                let current = Current {
                    epoch: it.member_epoch,
                    previous_epoch: it.previous_member_epoch,
                    progress: Progress::from_stored(it.state.saturating_sub(STATE_BASE)),
                    assigned: restored(
                        [&it.active_tasks, &it.standby_tasks, &it.warmup_tasks],
                        it.member_epoch,
                    ),
                    revoking: restored(revoking, it.member_epoch),
                };
                self.members.set_current(&id, current);
            }
            _ => {}
        }
    }
}
