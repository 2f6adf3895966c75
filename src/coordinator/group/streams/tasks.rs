//! A member's tasks, as requests, replies and records list them.

use std::collections::{BTreeMap, BTreeSet};

use crate::coordinator::group::values::TasksValue;
use crate::protocol::messages::streams_group_heartbeat::TaskIds;
use crate::types::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Active,
    /// It keeps a copy of the task's state.
    Standby,
    /// The same, before it becomes active. Only Kafka assigns these.
    Warmup,
}

pub const ROLES: [Role; 3] = [Role::Active, Role::Standby, Role::Warmup];

/// One partition of each of a subtopology's source topics.
pub type TaskId = (Text, i32);
pub type Task = (Role, TaskId);
pub type Tasks = BTreeSet<Task>;

/// By `ROLES`.
pub fn listed<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> [Vec<TaskIds>; 3] {
    let mut roles = ROLES.map(|_| BTreeMap::<_, Vec<_>>::new());
    for (role, (subtopology, partition)) in tasks {
        roles[*role as usize]
            .entry(subtopology.clone())
            .or_default()
            .push(*partition);
    }
    let ids = |(subtopology_id, partitions)| TaskIds {
        subtopology_id,
        partitions,
    };
    roles.map(|it| it.into_iter().map(ids).collect())
}

pub fn tasks_of(role: Role, subtopology: &Text, partitions: &[i32]) -> impl Iterator<Item = Task> {
    (partitions.iter()).map(move |it| (role, (subtopology.clone(), *it)))
}

/// `epochs` has one for each task, if they are to be stored.
pub fn stored<'a>(
    tasks: impl IntoIterator<Item = &'a Task>,
    epochs: Option<&BTreeMap<Task, i32>>,
) -> [Vec<TasksValue>; 3] {
    let value = |ids: TaskIds, epochs: Option<&BTreeMap<Task, i32>>| TasksValue {
        assignment_epochs: epochs.map(|all| {
            let tasks = tasks_of(Role::Active, &ids.subtopology_id, &ids.partitions);
            tasks.map(|it| all[&it]).collect()
        }),
        subtopology_id: ids.subtopology_id,
        partitions: ids.partitions,
    };
    let mut epochs = epochs;
    listed(tasks).map(|all| {
        let of_active = epochs.take();
        all.into_iter().map(|it| value(it, of_active)).collect()
    })
}

/// A task whose record has no epoch gets `epoch`.
pub fn restored(roles: [&[TasksValue]; 3], epoch: i32) -> BTreeMap<Task, i32> {
    let mut tasks = BTreeMap::new();
    for (role, values) in ROLES.into_iter().zip(roles) {
        for value in values {
            let epochs = value.assignment_epochs.iter().flatten().copied();
            let epochs = epochs.chain(std::iter::repeat(epoch.max(0)));
            tasks.extend(tasks_of(role, &value.subtopology_id, &value.partitions).zip(epochs));
        }
    }
    tasks
}
