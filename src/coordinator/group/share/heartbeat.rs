//! ShareGroupHeartbeat, by which members join, get partitions and leave.

use std::collections::{BTreeMap, BTreeSet};

use super::Share;
use super::assignor::share_out;
use super::states::Initialization;
use crate::coordinator::group::modern::partitions::{Partitions, for_heartbeat};
use crate::coordinator::group::modern::{JOINING, LEAVING, check_heartbeat};
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::ShareMemberValue;
use crate::coordinator::group::{GroupCoordinator, GroupRequest};
use crate::protocol::messages::share_group_heartbeat::{
    ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse,
};
use crate::types::{ApiResult, Handle, PartitionId, Reply, Text, Timestamp, TopicId};

type Beat = GroupRequest<ShareGroupHeartbeatRequest>;

#[derive(Debug, Default, serde::Serialize)]
pub struct ShareHeartbeat {
    pub response: ShareGroupHeartbeatResponse,
    /// For the handler to carry out, and to report with `ShareStatesChanged`.
    pub initialization: Initialization,
}

impl Handle<GroupRequest<ShareGroupHeartbeatRequest>> for GroupCoordinator {
    type Output = ShareHeartbeat;

    fn handle(&mut self, beat: Beat, reply: Reply<ShareHeartbeat>, now: Timestamp) {
        let (request, epoch) = (&beat.request, beat.request.member_epoch);
        let ids = [
            ("member id", Some(&request.member_id)),
            ("group id", Some(&request.group_id)),
            ("rack", request.rack_id.as_ref()),
        ];
        let has_topics = request
            .subscribed_topic_names
            .as_ref()
            .is_some_and(|it| !it.is_empty());
        let faults = [
            (epoch == JOINING && !has_topics, "a join needs topic names"),
            (epoch < LEAVING, "there is no such member epoch"),
        ];
        if let Err(refusal) = check_heartbeat(ids, &faults) {
            return reply.send(Err(refusal));
        }
        self.answer(&request.group_id, reply, now, |group, step| {
            let mut answer = match epoch {
                JOINING => group.share_or_new(step)?.heartbeat(&beat, step)?,
                LEAVING => {
                    group
                        .share(step)?
                        .leave((&request.member_id, &None), epoch, step)?;
                    let mut left = ShareHeartbeat::default();
                    left.response.member_epoch = epoch;
                    left
                }
                _ => group.share(step)?.heartbeat(&beat, step)?,
            };
            answer.response.member_id = Some(request.member_id.clone());
            Ok(answer)
        });
    }
}

impl Share {
    fn heartbeat(&mut self, beat: &Beat, step: &mut Step) -> ApiResult<ShareHeartbeat> {
        let (request, id) = (&beat.request, &beat.request.member_id);
        // A member owns no partition, so it has none to give up first.
        let owned = Partitions::new();
        self.check_size(id, step.config.group_share_max_size)?;
        if request.member_epoch != JOINING {
            (self.member(id, step)?.current).check_epoch(request.member_epoch, Some(&owned))?;
        }
        self.update_member(beat, step);
        let initialization = self.follow_topics(step);
        if self.epoch > self.target_epoch {
            self.assign(step);
        }
        let has_changed = self.advance(id, Some(&owned), step);
        let settings = step.image.group_config(step.group_id);
        self.keep_alive(id, &settings, step.now);
        let current = &self.members.all()[id].current;
        let is_wanted = has_changed || request.subscribed_topic_names.is_some();
        let response = ShareGroupHeartbeatResponse {
            member_epoch: current.epoch,
            heartbeat_interval_ms: settings.share_heartbeat_interval_ms,
            assignment: is_wanted.then(|| for_heartbeat(current.held())),
            ..Default::default()
        };
        Ok(ShareHeartbeat {
            response,
            initialization,
        })
    }

    /// A field that a heartbeat leaves out is unchanged.
    fn update_member(&mut self, beat: &Beat, step: &mut Step) {
        let (request, id) = (&beat.request, &beat.request.member_id);
        let old = self.members.all().get(id).map(|it| &it.details);
        let names = request.subscribed_topic_names.iter().flatten().cloned();
        let details = ShareMemberValue {
            rack_id: request.rack_id.clone().or_else(|| old?.rack_id.clone()),
            client_id: beat.client.id.clone(),
            client_host: beat.client_host(),
            subscribed_topic_names: match (&request.subscribed_topic_names, old) {
                (None, Some(old)) => old.subscribed_topic_names.clone(),
                _ => BTreeSet::from_iter(names).into_iter().collect(),
            },
        };
        let reason = match old {
            Some(old) if *old == details => return,
            Some(old) if old.subscribed_topic_names == details.subscribed_topic_names => None,
            Some(_) => Some("changed its subscription"),
            None => {
                step.tell(
                    "group.joined",
                    format_args!("{id} joined ({})", beat.client),
                );
                Some("joined")
            }
        };
        self.set_details(id, details, step);
        if let Some(reason) = reason {
            self.own.subscribed = None;
            self.raise_epoch(format_args!("{id} {reason}"), step);
        }
    }

    /// Raises the epoch if subscribed topics have come, grown or gone, or have got their states.
    fn follow_topics(&mut self, step: &mut Step) -> Initialization {
        let has_news = self.has_news_of_topics(step) || self.own.subscribed.is_none();
        let states = &self.own.states;
        if !has_news && states.is_followed && !states.is_retry_due(step.now) {
            return Initialization::default();
        }
        let names = self
            .members
            .all()
            .values()
            .flat_map(|it| &it.details.subscribed_topic_names);
        let topics = BTreeMap::from_iter(
            names
                .filter_map(|it| step.image.topic(it))
                .map(|it| (it.id, it.partition_count())),
        );
        let ready = states
            .initialized
            .iter()
            .filter(|it| topics.contains_key(&it.topic));
        let is_assigned = ready.eq(BTreeSet::from_iter(self.target.values().flatten()));
        let partitions = states.missing(&topics, step.now);
        let has_changed = self
            .own
            .subscribed
            .replace(topics.clone())
            .is_some_and(|it| it != topics);
        if self.epoch == self.target_epoch && (has_changed || !is_assigned) {
            self.raise_epoch(format_args!("its topics changed"), step);
        }
        self.own.states.begin(&partitions, step);
        self.own.states.is_followed = true;
        let state_epoch = self.epoch;
        Initialization {
            state_epoch,
            partitions,
        }
    }

    fn assign(&mut self, step: &mut Step) {
        let mut audiences = BTreeMap::<TopicId, Vec<&Text>>::new();
        for (id, member) in self.members.all() {
            let topics = member
                .details
                .subscribed_topic_names
                .iter()
                .filter_map(|it| step.image.topic(it));
            topics.for_each(|it| audiences.entry(it.id).or_default().push(id));
        }
        // Topics with the same subscribers are shared out as one.
        let mut by_audience = BTreeMap::<_, Partitions>::new();
        for (&topic, audience) in &audiences {
            let [first, last] = [0, i32::MAX].map(|index| PartitionId { topic, index });
            let ready = self.own.states.initialized.range(first..=last);
            by_audience.entry(audience).or_default().extend(ready);
        }
        let (nothing, ids) = (Partitions::new(), self.members.all().keys());
        let mut target = BTreeMap::from_iter(ids.map(|id| (id.clone(), Partitions::new())));
        for (audience, partitions) in by_audience {
            let old = Vec::from_iter(
                audience
                    .iter()
                    .map(|id| self.target.get(*id).unwrap_or(&nothing)),
            );
            for (id, share) in audience.iter().zip(share_out(&partitions, &old)) {
                target.entry((*id).clone()).or_default().extend(share);
            }
        }
        self.set_target(target, step);
    }
}
