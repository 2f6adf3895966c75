//! Epochs, targets and sessions, whatever the members are given.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::member::{Current, Member, Progress};
use super::members::{Details, Members};
use crate::config::GroupConfig;
use crate::coordinator::group::commit_request::Claim;
use crate::coordinator::group::records::Record;
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::EpochValue;
use crate::types::{ApiResult, ErrorCode, Text, Timestamp};

/// The epochs by which a heartbeat says what its member does.
pub const JOINING: i32 = 0;
pub const LEAVING: i32 = -1;
/// A static member that will be back, and keeps its work for one session.
pub const AWAY: i32 = -2;
/// Kafka keeps this for a group that has no assignment yet.
const FIRST_EPOCH: i32 = 1;
/// An assignment costs as much as the group is large, so one newcomer for so many members may share it.
const MEMBERS_PER_WAITING_JOIN: usize = 16;

/// What one type of group has of its own. Each record is a tombstone if it is given `None`.
pub trait Protocol: Default {
    type Details: Details;
    type Work: Clone + Ord;
    /// As in the names of its settings.
    const NAME: &str;
    const WORK: &str;

    fn epoch_record(&self, epoch: Option<i32>) -> Record;
    fn target_epoch_record(epoch: Option<EpochValue>) -> Record;
    fn member_record(id: Text, details: Option<Self::Details>) -> Record;
    fn target_record(id: Text, target: Option<&BTreeSet<Self::Work>>) -> Record;
    fn current_record(id: Text, current: Option<&Current<Self::Work>>) -> Record;

    /// How long the member may be silent, and how long it may take to give up work.
    fn timeouts_ms(details: &Self::Details, settings: &GroupConfig) -> (i32, i32);

    /// Whether the member `id` must wait for `work`.
    fn is_taken(group: &ModernGroup<Self>, id: &Text, work: &Self::Work) -> bool {
        group.members.holders_of(work.clone()).any(|it| it != id)
    }

    fn on_removed(_group: &mut ModernGroup<Self>, _id: &Text, _step: &mut Step) {}
}

pub struct ModernGroup<P: Protocol> {
    pub epoch: i32,
    /// The epoch for which `target` was worked out.
    pub target_epoch: i32,
    pub target: BTreeMap<Text, BTreeSet<P::Work>>,
    pub members: Members<P::Details, P::Work>,
    /// The coordinator's `topics_version` when the group last looked at its topics.
    topics_version: Option<u64>,
    pub own: P,
}

type MemberOf<P> = Member<<P as Protocol>::Details, <P as Protocol>::Work>;

impl<P: Protocol> Default for ModernGroup<P> {
    fn default() -> Self {
        Self {
            epoch: FIRST_EPOCH,
            target_epoch: FIRST_EPOCH,
            target: BTreeMap::new(),
            members: Members::new(),
            topics_version: None,
            own: P::default(),
        }
    }
}

pub fn is_blank(text: &Text) -> bool {
    text.trim().is_empty()
}

/// Each of `faults` is a condition with its words, and the first that holds refuses the heartbeat.
pub fn check_heartbeat(ids: [(&str, Option<&Text>); 3], faults: &[(bool, &str)]) -> ApiResult<()> {
    let blank = ids.iter().find(|(_, id)| id.is_some_and(is_blank));
    let blank = blank.map(|(name, _)| format!("the {name} is blank"));
    let other = || Some(faults.iter().find(|it| it.0)?.1.to_owned());
    (blank.or_else(other)).map_or(Ok(()), |it| Err(ErrorCode::INVALID_REQUEST.because(it)))
}

impl<P: Protocol> ModernGroup<P> {
    pub fn has_members(&self) -> bool {
        !self.members.all().is_empty()
    }

    pub fn state(&self) -> &'static str {
        let has_arrived = |member: &MemberOf<P>| {
            member.current.progress == Progress::Stable && member.current.epoch == self.target_epoch
        };
        if !self.has_members() {
            "Empty"
        } else if self.epoch > self.target_epoch {
            "Assigning"
        } else if self.members.all().values().all(has_arrived) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    /// Whether topics or ACLs may have changed since the last call.
    pub fn has_news_of_topics(&mut self, step: &Step) -> bool {
        self.topics_version.replace(step.topics_version) != Some(step.topics_version)
    }

    pub fn member(&self, id: &Text, step: &Step) -> ApiResult<&MemberOf<P>> {
        self.members.all().get(id).ok_or_else(|| {
            let reason = format!("group {} has no member {id}", step.group_id);
            ErrorCode::UNKNOWN_MEMBER_ID.because(reason)
        })
    }

    pub fn identify(
        &self,
        id: &Text,
        instance_id: &Option<Text>,
        step: &Step,
    ) -> ApiResult<&MemberOf<P>> {
        let Some(claimed) = instance_id else {
            return self.member(id, step);
        };
        match self.members.owner_of(claimed) {
            Some((owner, member)) if owner == id => Ok(member),
            Some((owner, _)) => Err(ErrorCode::FENCED_INSTANCE_ID.because(format!(
                "instance id {claimed} has passed from {id} to {owner}"
            ))),
            None => Err(ErrorCode::UNKNOWN_MEMBER_ID
                .because(format!("no member has instance id {claimed}"))),
        }
    }

    pub fn check_reader(&self, claim: &Claim, step: &Step) -> ApiResult<()> {
        match self.member(&claim.member_id, step)?.current.epoch == claim.epoch {
            true => Ok(()),
            false => Err(ErrorCode::STALE_MEMBER_EPOCH.into()),
        }
    }

    pub fn check_size(&self, id: &Text, max_size: i32) -> ApiResult<()> {
        let members = self.members.all();
        if members.len() >= max_size as usize && !members.contains_key(id) {
            let reason = format!(
                "the group has reached group.{}.max.size ({max_size})",
                P::NAME
            );
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED.because(reason));
        }
        Ok(())
    }

    /// Checks that a member may join, and hands it what its instance had before. That one must be
    /// away, unless `may_replace` says otherwise.
    pub fn make_room(
        &mut self,
        (id, instance_id): (&Text, &Option<Text>),
        max_size: i32,
        may_replace: impl Fn(&P::Details) -> bool,
        step: &mut Step,
    ) -> ApiResult<()> {
        let owner = instance_id
            .as_ref()
            .and_then(|it| self.members.owner_of(it));
        let (Some(instance_id), Some((old_id, old))) = (instance_id, owner) else {
            return self.check_size(id, max_size);
        };
        if old.current.epoch != AWAY && old_id == id {
            return Ok(());
        } else if old.current.epoch != AWAY && !may_replace(&old.details) {
            return Err(ErrorCode::UNRELEASED_INSTANCE_ID.because(format!(
                "{id} cannot take instance id {instance_id} until {old_id} leaves"
            )));
        }
        let (old_id, details, mut current) =
            (old_id.clone(), old.details.clone(), old.current.clone());
        let target = self.forget(&old_id, step);
        if self.members.all().contains_key(id) {
            self.remove(id, "is removed: it returns as another instance", step);
        }
        (current.epoch, current.previous_epoch) = (JOINING, JOINING);
        self.add(id, details, target, current, step);
        let what = format_args!("{id} took over from {old_id} as instance {instance_id}");
        step.tell("group.joined", what);
        Ok(())
    }

    pub fn add(
        &mut self,
        id: &Text,
        details: P::Details,
        target: BTreeSet<P::Work>,
        current: Current<P::Work>,
        step: &mut Step,
    ) {
        self.set_details(id, details, step);
        step.write(P::target_record(id.clone(), Some(&target)));
        self.target.insert(id.clone(), target);
        self.set_current(id, current, step);
    }

    pub fn set_details(&mut self, id: &Text, details: P::Details, step: &mut Step) {
        step.write(P::member_record(id.clone(), Some(details.clone())));
        self.members.set_details(id, details);
    }

    pub fn set_current(&mut self, id: &Text, current: Current<P::Work>, step: &mut Step) {
        step.write(P::current_record(id.clone(), Some(&current)));
        self.members.set_current(id, current);
        self.members.set_timers(id, |it| it.revoke_by = None);
    }

    /// Whether the heartbeat of `id` may leave the assignment to a later one, so that joins share it.
    /// A newcomer gets its work from the others, and the first heartbeat of any of them assigns.
    pub fn may_defer_assignment(&self, id: &Text) -> bool {
        let (members, changes) = (self.members.all(), self.epoch - self.target_epoch);
        let waiting = members.len().saturating_sub(self.target.len());
        let is_newcomer = members[id].current.epoch == JOINING && !self.target.contains_key(id);
        // Any other change may have left work without an owner.
        let has_only_joins = changes as usize == waiting;
        is_newcomer && has_only_joins && waiting * MEMBERS_PER_WAITING_JOIN < members.len()
    }

    /// Makes this the target of the group's epoch.
    pub fn set_target(&mut self, target: BTreeMap<Text, BTreeSet<P::Work>>, step: &mut Step) {
        for (id, work) in target
            .iter()
            .filter(|it| self.target.get(it.0) != Some(it.1))
        {
            step.write(P::target_record(id.clone(), Some(work)));
        }
        (self.target, self.target_epoch) = (target, self.epoch);
        step.write(P::target_epoch_record(Some(EpochValue {
            epoch: self.epoch,
        })));
    }

    /// Takes a member one step towards its target. Says whether its work changed.
    pub fn advance(
        &mut self,
        id: &Text,
        owned: Option<&BTreeSet<P::Work>>,
        step: &mut Step,
    ) -> bool {
        let no_target = BTreeSet::new();
        let target = self.target.get(id).unwrap_or(&no_target);
        let (current, is_taken) = (&self.members.all()[id].current, |it: &_| {
            P::is_taken(self, id, it)
        });
        let Some(next) = current.advance(self.target_epoch, target, owned, is_taken) else {
            return false;
        };
        let has_changed = !next.assigned.keys().eq(current.assigned.keys());
        let (epoch, count) = (next.epoch, next.assigned.len());
        let outlook = match next.progress {
            Progress::Stable => String::new(),
            Progress::Revoking => format!(", and must give up {}", next.revoking.len()),
            Progress::Waiting => format!(", and waits for {}", target.len() - count),
        };
        let what = format_args!("{id} has {count} {} at epoch {epoch}{outlook}", P::WORK);
        step.tell("group.assigned", what);
        self.set_current(id, next, step);
        has_changed
    }

    pub fn keep_alive(&mut self, id: &Text, settings: &GroupConfig, now: Timestamp) {
        let member = &self.members.all()[id];
        let (session_ms, rebalance_ms) = P::timeouts_ms(&member.details, settings);
        let is_revoking = member.current.progress == Progress::Revoking;
        self.members.set_timers(id, |it| {
            it.expires_at = now + session_ms.into();
            it.revoke_by = is_revoking.then(|| it.revoke_by.unwrap_or(now + rebalance_ms.into()));
        });
    }

    /// Ends the replay. Every member gets a whole session in which to return.
    pub fn resume(&mut self, step: &Step) {
        let settings = step.image.group_config(step.group_id);
        for id in Vec::from_iter(self.members.all().keys().cloned()) {
            self.keep_alive(&id, &settings, step.now);
        }
    }

    /// For a heartbeat with the epoch `LEAVING` or `AWAY`.
    pub fn leave(
        &mut self,
        (id, instance_id): (&Text, &Option<Text>),
        epoch: i32,
        step: &mut Step,
    ) -> ApiResult<()> {
        let current = &self.identify(id, instance_id, step)?.current;
        if epoch == AWAY {
            // Its successor starts from epoch 0, and may commit for this work at once.
            let away = Current {
                previous_epoch: current.previous_epoch,
                ..Current::stable(AWAY, current.assigned.keys().cloned())
            };
            self.set_current(id, away, step);
            let what = format_args!("{id} is away; its {} wait for one session", P::WORK);
            step.tell("group.left", what);
        } else {
            self.remove(id, "left", step);
        }
        Ok(())
    }

    pub fn remove(&mut self, id: &Text, why: &str, step: &mut Step) {
        step.tell("group.left", format_args!("{id} {why}"));
        self.forget(id, step);
        P::on_removed(self, id, step);
        self.raise_epoch(format_args!("{id} is gone"), step);
        if !self.has_members() {
            self.set_target(BTreeMap::new(), step);
        }
    }

    /// Returns the member's target. Kafka's replay insists on this order of tombstones.
    fn forget(&mut self, id: &Text, step: &mut Step) -> BTreeSet<P::Work> {
        step.write(P::current_record(id.clone(), None));
        step.write(P::target_record(id.clone(), None));
        step.write(P::member_record(id.clone(), None));
        self.members.remove(id);
        self.target.remove(id).unwrap_or_default()
    }

    /// `own` are the tombstones of the protocol's own records. The group's must come last.
    pub fn write_tombstones(mut self, own: impl IntoIterator<Item = Record>, step: &mut Step) {
        for id in Vec::from_iter(self.members.all().keys().cloned()) {
            self.forget(&id, step);
        }
        step.write(P::target_epoch_record(None));
        own.into_iter().for_each(|it| step.write(it));
        step.write(self.own.epoch_record(None));
    }

    pub fn raise_epoch(&mut self, reason: fmt::Arguments<'_>, step: &mut Step) {
        self.epoch = self.epoch.saturating_add(1);
        step.write(self.own.epoch_record(Some(self.epoch)));
        let what = format_args!("rebalancing for epoch {}: {reason}", self.epoch);
        step.tell("group.rebalance", what);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.members.deadlines().next().map(|it| it.0)
    }

    pub fn on_deadline(&mut self, step: &mut Step) {
        let overdue = self.members.deadlines().take_while(|it| it.0 <= step.now);
        for id in Vec::from_iter(overdue.map(|it| it.1.clone())) {
            let why = match self.members.all()[&id].timers.expires_at <= step.now {
                true => format!("no heartbeat within group.{}.session.timeout.ms", P::NAME),
                false => format!("it kept revoked {} beyond max.poll.interval.ms", P::WORK),
            };
            self.remove(&id, &format!("is removed: {why}"), step);
        }
    }

    pub fn replay_member(&mut self, id: &Text, details: Option<P::Details>) {
        match details {
            Some(details) => self.members.set_details(id, details),
            None => _ = self.members.remove(id),
        }
    }

    pub fn replay_target(&mut self, id: Text, target: Option<BTreeSet<P::Work>>) {
        match target {
            Some(target) => self.target.insert(id, target),
            None => self.target.remove(&id),
        };
    }
}
