//! Work on many groups, which is done a few groups at a time so that no request waits for it.

use std::ops::Bound::{Included, Unbounded};

use super::shard::{GroupContext, GroupShard};
use super::state::Group;
use crate::types::Text;

/// In one shard. All of them may take their turn in the same millisecond.
const GROUPS_PER_TURN: usize = 16;

impl GroupShard {
    pub(super) fn begin_sweep_of_topic(&mut self, topic: &Text) {
        self.sweeps.deleted.extend(self.by_topic.take(topic));
    }

    pub(super) fn begin_expiry(&mut self) {
        self.sweeps.expiring_from.get_or_insert_default();
    }

    pub(super) fn sweep(&mut self, context: &mut GroupContext) {
        let is_done = (0..GROUPS_PER_TURN).any(|_| self.sweep_one_group(context).is_none());
        self.sweeps.next_turn = (!is_done).then_some(context.now + 1);
    }

    /// `None` if there was nothing left to do.
    fn sweep_one_group(&mut self, context: &mut GroupContext) -> Option<()> {
        if let Some((topic, mut groups)) = self.sweeps.deleted.pop() {
            let group_id = groups.pop_first().expect("no set is empty");
            self.step(&group_id, context, Group::delete_orphaned_offsets);
            // An offset that names no topic id passes to a new topic of the same name.
            if let Some(group) = self.groups.get(&group_id) {
                self.by_topic.update(&topic, &group_id, &group.offsets);
            }
            (self.sweeps.deleted).extend((!groups.is_empty()).then_some((topic, groups)));
            return Some(());
        }
        let from = self.sweeps.expiring_from.take()?;
        let mut ids = (self.groups.range::<Text, _>((Included(&from), Unbounded))).map(|it| it.0);
        let group_id = ids.next()?.clone();
        self.sweeps.expiring_from = ids.next().cloned();
        self.step(&group_id, context, Group::expire_offsets);
        Some(())
    }
}
