//! Fences a broker that has fallen silent, or whose process is found to be gone.
//!
//! Fencing too early costs no safety: a broker that lives is unfenced by its next heartbeat.

use super::sessions::{Probing, Session};
use super::shard::{Controller, ControllerEffect, MetadataShard, Probe};
use crate::metadata::Record;
use crate::metadata::records::BrokerRegistrationChangeRecord;
use crate::protocol::messages::broker_registration::BrokerEndpoint;
use crate::types::{Handle, Reply, Timestamp};

/// A timer this late shows that the controller itself stood still, or that the clock has jumped.
const STALL_MS: i64 = 500;

/// A connection on which the broker called this controller has closed.
#[derive(Debug, serde::Serialize)]
pub struct BrokerDisconnected {
    pub broker_id: i32,
}

impl Handle<BrokerDisconnected> for Controller {
    type Output = ();

    fn handle(&mut self, closed: BrokerDisconnected, reply: Reply<()>, now: Timestamp) {
        self.observe(now, |controller| {
            if let Some(session) = controller.sessions.get_mut(closed.broker_id) {
                session.is_disconnected = true;
                // One that is starting does not listen yet, and might be unfenced before the result.
                if controller.head.live_broker(closed.broker_id).is_some() {
                    controller.probe(closed.broker_id);
                }
            }
        });
        reply.ok(());
    }
}

/// The completion of `Probe`.
#[derive(Debug, serde::Serialize)]
pub struct Probed {
    pub broker_id: i32,
    pub broker_epoch: i64,
    /// Every address refuses connections.
    pub is_gone: bool,
}

impl Handle<Probed> for Controller {
    type Output = ();

    fn handle(&mut self, probed: Probed, reply: Reply<()>, now: Timestamp) {
        self.observe(now, |controller| {
            let id = probed.broker_id;
            let is_current = controller.registered(id, probed.broker_epoch).is_ok();
            let Some(session) = controller.sessions.get_mut(id).filter(|_| is_current) else {
                return;
            };
            let was = std::mem::replace(&mut session.probing, Probing::Idle);
            if probed.is_gone {
                controller.end_session(
                    id,
                    "its process is gone: its ports refuse connections",
                    now,
                );
            } else if was == Probing::RunningAndDue {
                controller.probe(id);
            }
        });
        reply.ok(());
    }
}

impl MetadataShard {
    pub(super) fn renew_session(&mut self, id: i32, now: Timestamp) -> &mut Session {
        let timeout_ms = self.config.broker_session_timeout_ms;
        self.sessions.renew(id, now + timeout_ms.into())
    }

    pub(super) fn probe(&mut self, broker_id: i32) {
        let broker = self.head.brokers.get(&broker_id);
        let broker = broker.filter(|it| !it.end_points.is_empty());
        let (Some(broker), Some(session)) = (broker, self.sessions.get_mut(broker_id)) else {
            return;
        };
        if session.probing != Probing::Idle {
            session.probing = Probing::RunningAndDue;
            return;
        }
        session.probing = Probing::Running;
        self.effects.push(ControllerEffect::Probe(Probe {
            broker_id,
            broker_epoch: broker.broker_epoch,
            addresses: broker.end_points.iter().map(address_of).collect(),
        }));
    }

    pub(super) fn expire_sessions(&mut self, now: Timestamp) {
        let timeout_ms = i64::from(self.config.broker_session_timeout_ms);
        if (self.sessions.first_to_expire()).is_some_and(|(at, _)| now - at > STALL_MS) {
            // Heartbeats may be waiting in their sockets.
            return self.sessions.prolong_all(now + timeout_ms / 2);
        }
        while let Some((_, id)) = self.sessions.first_to_expire().filter(|it| it.0 <= now) {
            let cause =
                format!("no heartbeat came for {timeout_ms} ms (broker.session.timeout.ms)");
            self.end_session(id, &cause, now);
        }
    }

    /// Fences the broker, and frees its id for another process.
    pub(super) fn end_session(&mut self, id: i32, cause: &str, now: Timestamp) {
        self.sessions.end(id);
        self.fence(id, cause, now);
    }

    /// Should its batches be torn apart, the next active controller finishes the elections.
    pub(super) fn fence(&mut self, id: i32, cause: &str, now: Timestamp) {
        if self.head.live_broker(id).is_some() {
            self.change_broker(id, |change| change.fenced = 1);
            self.update_leaders(format!("broker {id} was fenced"));
            self.conclude("broker.fenced", format!("fenced broker {id}: {cause}"), now);
        }
    }

    pub(super) fn change_broker(
        &mut self,
        broker_id: i32,
        edit: impl FnOnce(&mut BrokerRegistrationChangeRecord),
    ) {
        let mut change = BrokerRegistrationChangeRecord {
            broker_id,
            broker_epoch: self.head.brokers[&broker_id].broker_epoch,
            ..Default::default()
        };
        edit(&mut change);
        self.add(Record::BrokerChange(change));
    }
}

pub(super) fn address_of(endpoint: &BrokerEndpoint) -> String {
    let BrokerEndpoint { host, port, .. } = endpoint;
    match host.contains(':') && !host.starts_with('[') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    }
}
