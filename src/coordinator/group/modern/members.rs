//! A group's members, indexed so that a heartbeat costs the same however many there are.

use std::collections::{BTreeMap, BTreeSet};

use super::member::{Current, Member, Timers};
use crate::types::{Text, Timestamp};

pub trait Details: Clone + Default + PartialEq {
    fn instance_id(&self) -> Option<&Text>;
}

pub struct Members<D, W> {
    by_id: BTreeMap<Text, Member<D, W>>,
    by_instance: BTreeMap<Text, Text>,
    by_work: BTreeSet<(W, Text)>,
    by_deadline: BTreeSet<(Timestamp, Text)>,
}

impl<D: Details, W: Clone + Ord> Members<D, W> {
    pub fn new() -> Self {
        Self {
            by_id: BTreeMap::new(),
            by_instance: BTreeMap::new(),
            by_work: BTreeSet::new(),
            by_deadline: BTreeSet::new(),
        }
    }

    pub fn all(&self) -> &BTreeMap<Text, Member<D, W>> {
        &self.by_id
    }

    pub fn owner_of(&self, instance_id: &Text) -> Option<(&Text, &Member<D, W>)> {
        self.by_id.get_key_value(self.by_instance.get(instance_id)?)
    }

    pub fn holders_of(&self, work: W) -> impl Iterator<Item = &Text> {
        let later = self.by_work.range((work.clone(), Text::default())..);
        later.take_while(move |it| it.0 == work).map(|it| &it.1)
    }

    /// The earliest first.
    pub fn deadlines(&self) -> impl Iterator<Item = &(Timestamp, Text)> {
        self.by_deadline.iter()
    }

    /// A member that is new has expired, until its timers are set.
    fn entry(&mut self, id: &Text) -> &mut Member<D, W> {
        self.by_id.entry(id.clone()).or_insert_with(|| {
            let timers = Timers::default();
            self.by_deadline.insert((timers.deadline(), id.clone()));
            Member {
                details: D::default(),
                current: Current::stable(0, []),
                timers,
            }
        })
    }

    pub fn set_details(&mut self, id: &Text, details: D) {
        let new = details.instance_id().cloned();
        let old = std::mem::replace(&mut self.entry(id).details, details);
        self.forget_instance(id, &old);
        self.by_instance.extend(new.map(|it| (it, id.clone())));
    }

    pub fn set_current(&mut self, id: &Text, current: Current<W>) {
        let old = std::mem::replace(&mut self.entry(id).current, current);
        self.forget_work(id, &old);
        let held = self.by_id[id].current.held();
        self.by_work.extend(held.map(|it| (it.clone(), id.clone())));
    }

    pub fn set_timers(&mut self, id: &Text, change: impl FnOnce(&mut Timers)) {
        let timers = &mut self.entry(id).timers;
        let old = timers.deadline();
        change(timers);
        let new = timers.deadline();
        self.by_deadline.remove(&(old, id.clone()));
        self.by_deadline.insert((new, id.clone()));
    }

    pub fn remove(&mut self, id: &Text) -> Option<Member<D, W>> {
        let member = self.by_id.remove(id)?;
        self.forget_instance(id, &member.details);
        self.forget_work(id, &member.current);
        (self.by_deadline).remove(&(member.timers.deadline(), id.clone()));
        Some(member)
    }

    /// In a compacted log, a member's successor may come before its own tombstone.
    fn forget_instance(&mut self, id: &Text, details: &D) {
        if let Some(instance) = details.instance_id()
            && self.by_instance.get(instance) == Some(id)
        {
            self.by_instance.remove(instance);
        }
    }

    fn forget_work(&mut self, id: &Text, current: &Current<W>) {
        for work in current.held() {
            self.by_work.remove(&(work.clone(), id.clone()));
        }
    }
}
