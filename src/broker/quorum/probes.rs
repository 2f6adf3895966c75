//! Finds out whether a connection has closed because its process has died. A dead process's ports
//! refuse, where those of a machine that is down or cut off are silent.

use std::net::SocketAddr;

use futures_util::future::join_all;

use super::state::Caller;
use crate::broker::cluster::Network;
use crate::broker::node::Broker;
use crate::controller::{BrokerDisconnected, Probe, Probed};

/// The pause before each try. A dying process may close its listeners after its connections.
pub(super) const PROBE_DELAYS_MS: [i64; 4] = [0, 10, 40, 150];

pub fn on_connection_closed(node: &impl Broker, connection: SocketAddr) {
    let Some(quorum) = node.quorum() else { return };
    let caller = quorum.callers.borrow_mut().remove(&connection);
    match caller {
        Some(Caller::Broker(broker_id)) => {
            drop(node.ask_controller(BrokerDisconnected { broker_id }))
        }
        Some(Caller::Leader) => quorum.leader_disconnected.notify_one(),
        None => {}
    }
}

pub fn probe_broker(node: &impl Broker, probe: Probe) {
    let owner = node.clone();
    node.spawn(async move {
        let limit_ms = owner.config().quorum_timeout_ms();
        let is_gone = owner
            .within(limit_ms, all_refuse(&owner, &probe.addresses))
            .await;
        owner.ask_controller(Probed {
            broker_id: probe.broker_id,
            broker_epoch: probe.broker_epoch,
            is_gone: is_gone == Some(true),
        });
    });
}

/// One address is no proof: it may be meant for clients, and lead elsewhere from here.
async fn all_refuse(node: &impl Broker, addresses: &[String]) -> bool {
    let Some(quorum) = node.quorum().filter(|_| !addresses.is_empty()) else {
        return false;
    };
    for delay_ms in PROBE_DELAYS_MS {
        node.sleep_ms(delay_ms).await;
        let refusals = join_all(addresses.iter().map(|it| quorum.peers.network.refuses(it)));
        if refusals.await.into_iter().all(|it| it) {
            return true;
        }
    }
    false
}
