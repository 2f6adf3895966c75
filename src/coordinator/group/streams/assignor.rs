//! Shares tasks out evenly, and moves one only to that end, since its state must then be restored.

use std::collections::{BTreeMap, BTreeSet};

use super::tasks::{Role, TaskId, Tasks};
use crate::types::Text;

pub struct Worker<'a> {
    /// Members of one process share its disk, so it gets only one copy of a task.
    pub process_id: &'a Text,
    pub old: &'a Tasks,
}

/// Each task comes with the number of its standby copies. Returns a target for each worker.
pub fn assign(tasks: &BTreeMap<TaskId, usize>, workers: &[Worker]) -> Vec<Tasks> {
    let mut plan = Plan {
        workers,
        targets: vec![Tasks::new(); workers.len()],
        loads: (0..workers.len()).map(|it| (0, it)).collect(),
        copies: BTreeSet::new(),
    };
    let process_count = BTreeSet::from_iter(workers.iter().map(|it| it.process_id)).len();
    let spare = process_count.saturating_sub(1);
    let active = BTreeMap::from_iter(tasks.keys().map(|it| (it, 1)));
    let standby = BTreeMap::from_iter(tasks.iter().map(|(it, count)| (it, spare.min(*count))));
    let standby_count: usize = standby.values().sum();
    if !workers.is_empty() {
        plan.place(Role::Active, active, tasks.len());
        plan.place(Role::Standby, standby, tasks.len() + standby_count);
    }
    plan.targets
}

struct Plan<'a> {
    workers: &'a [Worker<'a>],
    targets: Vec<Tasks>,
    /// The size of each target, with its position.
    loads: BTreeSet<(usize, usize)>,
    copies: BTreeSet<(&'a TaskId, &'a Text)>,
}

impl<'a> Plan<'a> {
    /// Places so many copies of each task, after which the workers have `total` together.
    fn place(&mut self, role: Role, mut wanted: BTreeMap<&'a TaskId, usize>, total: usize) {
        let (share, extra) = (total / self.workers.len(), total % self.workers.len());
        let mut extra =
            extra.saturating_sub(self.targets.iter().filter(|it| it.len() > share).count());
        // First to those that had the task in this role, and then to others that have its state.
        for is_same_role in [true, false] {
            for (position, worker) in self.workers.iter().enumerate() {
                for (_, task) in worker
                    .old
                    .iter()
                    .filter(|it| (it.0 == role) == is_same_role)
                {
                    let load = self.targets[position].len();
                    let has_room = load < share || load == share && extra > 0;
                    if let Some(left) = wanted.get_mut(task).filter(|left| **left > 0 && has_room)
                        && self.give(role, task, position)
                    {
                        (*left, extra) = (*left - 1, extra - usize::from(load == share));
                    }
                }
            }
        }
        for (task, left) in wanted {
            for _ in 0..left {
                let mut emptiest = self.loads.iter().map(|it| it.1);
                let free = emptiest
                    .find(|it| !self.copies.contains(&(task, self.workers[*it].process_id)));
                free.map(|position| self.give(role, task, position));
            }
        }
    }

    /// False if that worker's process has the task already.
    fn give(&mut self, role: Role, task: &'a TaskId, position: usize) -> bool {
        let is_new = self
            .copies
            .insert((task, self.workers[position].process_id));
        if is_new {
            let load = self.targets[position].len();
            self.targets[position].insert((role, task.clone()));
            self.loads.remove(&(load, position));
            self.loads.insert((load + 1, position));
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn assigned(tasks: &BTreeMap<TaskId, usize>, processes: &[Text], old: &[Tasks]) -> Vec<Tasks> {
        let workers = processes
            .iter()
            .zip(old)
            .map(|(process_id, old)| Worker { process_id, old });
        assign(tasks, &Vec::from_iter(workers))
    }

    proptest! {
        #[test]
        fn every_task_is_active_once_and_its_copies_are_in_other_processes(
            standbys in vec(0..3_usize, 1..12),
            rounds in vec(vec(0..4_u8, 1..7), 1..4),
        ) {
            let tasks = BTreeMap::from_iter((0..).zip(standbys).map(|(it, count)| (("0".into(), it), count)));
            let mut targets = Vec::new();
            for processes in rounds {
                let processes = Vec::from_iter(processes.iter().map(|it| Text::from(it.to_string())));
                targets.resize(processes.len(), Tasks::new());
                targets = assigned(&tasks, &processes, &targets);
                let spare = BTreeSet::from_iter(&processes).len() - 1;
                for (task, count) in &tasks {
                    let hosts = |role| {
                        let all = processes.iter().zip(&targets);
                        Vec::from_iter(all.filter(|it| it.1.contains(&(role, task.clone()))).map(|it| it.0))
                    };
                    let (active, standby) = (hosts(Role::Active), hosts(Role::Standby));
                    prop_assert_eq!((active.len(), standby.len()), (1, spare.min(*count)));
                    prop_assert_eq!(BTreeSet::from_iter(active.iter().chain(&standby)).len(), 1 + standby.len());
                }
                let loads = || targets.iter().map(|it| it.iter().filter(|it| it.0 == Role::Active).count());
                prop_assert!(loads().max() <= loads().min().map(|it| it + 1));
            }
        }
    }

    #[test]
    fn a_task_goes_to_the_member_that_has_its_state() {
        let tasks = BTreeMap::from_iter((0..3).map(|it| (("0".into(), it), 1)));
        let processes = ["a", "b", "c"].map(Text::from);
        let before = assigned(&tasks, &processes, &vec![Tasks::new(); 3]);
        let after = assigned(&tasks, &processes[1..], &before[1..]);
        for (old, new) in before[1..].iter().zip(&after) {
            let mut active = new.iter().filter(|it| it.0 == Role::Active);
            assert!(active.all(|(_, task)| old.iter().any(|it| it.1 == *task)));
        }
    }
}
