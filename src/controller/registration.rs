//! Brokers register each time their process starts, and an administrator can unregister them.

use std::collections::BTreeSet;

use super::elections::Occasion;
use super::fencing::address_of;
use super::shard::{Controller, MetadataShard};
use crate::metadata::records::UnregisterBrokerRecord;
use crate::metadata::{BrokerRegistration, Record, feature};
use crate::protocol::messages::broker_registration::BrokerRegistrationRequest;
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Timestamp};

/// Of listeners, features or directories, so that a registration fits in a batch.
const ITEMS_MAX: usize = 100;

/// Answered with the broker epoch.
#[derive(Debug, serde::Serialize)]
pub struct RegisterBroker(pub BrokerRegistrationRequest);

impl Handle<RegisterBroker> for Controller {
    type Output = i64;

    fn handle(&mut self, request: RegisterBroker, reply: Reply<i64>, now: Timestamp) {
        self.operate(false, reply, now, |it| it.register(request.0, now));
    }
}

#[derive(Debug, serde::Serialize)]
pub struct UnregisterBroker {
    pub broker_id: i32,
}

impl Handle<UnregisterBroker> for Controller {
    type Output = ();

    fn handle(&mut self, request: UnregisterBroker, reply: Reply<()>, now: Timestamp) {
        self.operate(false, reply, now, |controller| {
            let broker_id = request.broker_id;
            let broker = controller.head.brokers.get(&broker_id).ok_or_else(|| {
                let reason = format!("broker {broker_id} is not registered");
                ErrorCode::BROKER_ID_NOT_REGISTERED.because(reason)
            })?;
            let record = Record::UnregisterBroker(UnregisterBrokerRecord {
                broker_id,
                broker_epoch: broker.broker_epoch,
            });
            controller.end_session(broker_id, "an administrator unregisters it", now);
            controller.distrust(broker_id, format!("broker {broker_id} was unregistered"));
            let line = format!("unregistered broker {broker_id}");
            controller.write(&[record], "broker.unregistered", line, now);
            Ok(())
        });
    }
}

impl MetadataShard {
    /// The registration of the process that has this epoch.
    pub(super) fn registered(&self, id: i32, epoch: i64) -> ApiResult<&BrokerRegistration> {
        let reason = match self.head.brokers.get(&id) {
            Some(broker) if broker.broker_epoch == epoch => return Ok(broker),
            Some(broker) => format!("broker {id} is in epoch {}", broker.broker_epoch),
            None => format!("broker {id} is not registered"),
        };
        Err(ErrorCode::STALE_BROKER_EPOCH.because(reason))
    }

    fn register(&mut self, request: BrokerRegistrationRequest, now: Timestamp) -> ApiResult<i64> {
        let id = request.broker_id;
        let mut new = BrokerRegistration {
            broker_id: id,
            incarnation_id: request.incarnation_id,
            end_points: request.listeners,
            features: request.features,
            rack: request.rack,
            log_dirs: request.log_dirs,
            ..Default::default()
        };
        let old = self.head.brokers.get(&id).cloned();
        let is_retry = (old.as_ref()).is_some_and(|it| it.incarnation_id == new.incarnation_id);
        if let Some(old) = old.as_ref().filter(|_| !is_retry) {
            self.check_is_gone(old, &new)?;
        }
        if request.is_migrating_zk_broker {
            let reason = "a broker of a ZooKeeper cluster cannot register";
            return Err(ErrorCode::BROKER_ID_NOT_REGISTERED.because(reason));
        }
        if self.head.feature_level(feature::METADATA) < feature::DIRECTORIES_LEVEL {
            new.log_dirs.clear();
        } else {
            self.check_directories(&new)?;
        }
        check_form(&new)?;
        self.check_features(&new)?;

        let past = match old {
            Some(old) if is_retry => {
                (new.broker_epoch, new.fenced) = (old.broker_epoch, old.fenced);
                new.in_controlled_shutdown = old.in_controlled_shutdown;
                "it asked again"
            }
            Some(old) => {
                self.end_session(id, "a new process has taken its place", now);
                self.replaced.insert(id, old.incarnation_id);
                let is_clean = old.broker_epoch == request.previous_broker_epoch;
                if !is_clean {
                    self.distrust(id, format!("broker {id} did not stop cleanly"));
                }
                new.broker_epoch = (self.head.offset.0 + 1).max(old.broker_epoch + 1);
                match is_clean {
                    true => "it had stopped cleanly",
                    false => "it had not stopped cleanly",
                }
            }
            // If it has replicas, it was a lone broker and they are the only ones.
            None => {
                new.broker_epoch = self.head.offset.0 + 1;
                "it is new"
            }
        };
        let (epoch, addresses) = (new.broker_epoch, new.end_points.iter().map(address_of));
        let addresses = Vec::from_iter(addresses).join(", ");
        let line = format!("registered broker {id} at {addresses} in broker epoch {epoch}: {past}");
        self.write(
            &[Record::RegisterBroker(new)],
            "broker.registered",
            line,
            now,
        );
        self.renew_session(id, now);
        Ok(epoch)
    }

    /// A process that restarts at once has its ports again before a probe can find them closed. No
    /// two processes can share a directory or a port, but a copy of a disk or of the settings can
    /// look so. Two signs are therefore needed.
    fn check_is_gone(
        &mut self,
        old: &BrokerRegistration,
        new: &BrokerRegistration,
    ) -> ApiResult<()> {
        let id = old.broker_id;
        let Some(session) = self.sessions.get(id) else {
            return Ok(());
        };
        let signs = [
            old.log_dirs.iter().any(|it| new.log_dirs.contains(it)),
            old.end_points.iter().any(|it| new.end_points.contains(it)),
            session.is_disconnected,
        ];
        // A late request of the last process shows the same signs.
        let is_late = self.replaced.get(&id) == Some(&new.incarnation_id);
        if !is_late && signs.into_iter().filter(|it| *it).count() >= 2 {
            return Ok(());
        }
        self.probe(id);
        let reason = format!("another process is broker {id}, and its session has not run out");
        Err(ErrorCode::DUPLICATE_BROKER_REGISTRATION.because(reason))
    }

    /// The broker may have lost records, so it is an eligible leader no more. This comes before its
    /// new registration, which a crash must not keep without it.
    fn distrust(&mut self, id: i32, cause: String) {
        let occasion = Occasion {
            distrusted: Some(id),
            ..Occasion::because(cause)
        };
        for partition in self.partitions_where(|it| it.electable().any(|it| it == id)) {
            self.drop_offline_replicas(partition, &occasion, |_| {});
        }
    }

    fn check_directories(&self, new: &BrokerRegistration) -> ApiResult<()> {
        let ids = BTreeSet::from_iter(&new.log_dirs);
        let mut others = (self.head.brokers.values()).filter(|it| it.broker_id != new.broker_id);
        let reason = match others.find(|other| other.log_dirs.iter().any(|it| ids.contains(it))) {
            Some(other) => format!("broker {} has a directory of that id", other.broker_id),
            None if ids.is_empty() => "it names no log directory".into(),
            None if ids.len() < new.log_dirs.len() => "two directories have one id".into(),
            None if !ids.iter().all(|it| it.is_directory()) => {
                "a directory's id is reserved".into()
            }
            None => return Ok(()),
        };
        Err(ErrorCode::INVALID_REGISTRATION.because(reason))
    }

    fn check_features(&self, new: &BrokerRegistration) -> ApiResult<()> {
        let listed = new.features.iter().map(|it| it.name.clone());
        let listed = listed.filter(|it| &**it != feature::KRAFT);
        let listed = listed.map(|name| (name.clone(), self.head.feature_level(&name)));
        for (name, level) in self.head.finalized_features().chain(listed) {
            let (min, max) = new.supported_levels(&name).into_inner();
            if !(min..=max).contains(&level) {
                return Err(ErrorCode::UNSUPPORTED_VERSION.because(format!(
                    "the cluster has {name} {level}, and the broker supports {min} to {max}"
                )));
            }
        }
        Ok(())
    }
}

/// Every broker reads the record, and Kafka's stop at one that they cannot make sense of.
fn check_form(new: &BrokerRegistration) -> ApiResult<()> {
    let (listeners, features) = (&new.end_points, &new.features);
    let counts = [listeners.len(), features.len(), new.log_dirs.len()];
    let reason: String = if new.broker_id < 0 {
        "its id is negative".into()
    } else if counts.iter().any(|it| *it > ITEMS_MAX) {
        format!("it has over {ITEMS_MAX} listeners, features or directories")
    } else if (listeners.iter()).any(|it| !(0..=3).contains(&it.security_protocol)) {
        "a listener has an unknown security protocol".into()
    } else {
        return Ok(());
    };
    Err(ErrorCode::INVALID_REGISTRATION.because(reason))
}
