//! A broker's heartbeat keeps its session, unfences it, and takes it through a controlled shutdown.

use super::shard::{Controller, MetadataShard};
use crate::protocol::messages::broker_heartbeat::{
    BrokerHeartbeatRequest, BrokerHeartbeatResponse,
};
use crate::types::{ApiResult, Handle, Offset, Reply, Timestamp};

#[derive(Debug, serde::Serialize)]
pub struct BrokerHeartbeat(pub BrokerHeartbeatRequest);

impl Handle<BrokerHeartbeat> for Controller {
    type Output = BrokerHeartbeatResponse;

    fn handle(&mut self, beat: BrokerHeartbeat, reply: Reply<Self::Output>, now: Timestamp) {
        let BrokerHeartbeat(request) = beat;
        // Also while nothing can be committed, or every broker would be fenced when that ends.
        self.observe(now, |controller| {
            if (controller.registered(request.broker_id, request.broker_epoch)).is_ok() {
                let session = controller.renew_session(request.broker_id, now);
                session.metadata_offset = request.current_metadata_offset;
            }
        });
        self.operate(false, reply, now, |it| it.heartbeat(&request, now));
    }
}

impl MetadataShard {
    fn heartbeat(
        &mut self,
        request: &BrokerHeartbeatRequest,
        now: Timestamp,
    ) -> ApiResult<BrokerHeartbeatResponse> {
        let id = request.broker_id;
        let broker = self.registered(id, request.broker_epoch)?;
        let is_fenced = broker.fenced;
        // The epoch is the offset of the registration.
        let is_caught_up = request.current_metadata_offset.0 >= broker.broker_epoch;
        self.note_directories(request, now);
        let should_shut_down = match (request.want_shut_down, request.want_fence) {
            (true, want_fence) => is_fenced || want_fence || self.hand_over(id, now),
            (false, true) => {
                self.fence(id, "it asked for that", now);
                false
            }
            (false, false) => {
                if is_fenced && is_caught_up {
                    self.unfence(id, now);
                }
                false
            }
        };
        if should_shut_down {
            self.end_session(id, "it stops, and leads nothing any more", now);
        }
        Ok(BrokerHeartbeatResponse {
            is_caught_up,
            is_fenced: self.head.live_broker(id).is_none(),
            should_shut_down,
            ..Default::default()
        })
    }

    fn unfence(&mut self, id: i32, now: Timestamp) {
        self.change_broker(id, |change| change.fenced = -1);
        self.update_leaders(format!("broker {id} was unfenced"));
        let line = format!("unfenced broker {id}: it is heard from, and has read its registration");
        self.conclude("broker.unfenced", line, now);
    }

    /// Returns whether the broker may stop: once all others know who leads in its place.
    fn hand_over(&mut self, id: i32, now: Timestamp) -> bool {
        if !self.head.brokers[&id].in_controlled_shutdown {
            let led = self.partitions_where(|it| it.leader == id).len();
            if led == 0 {
                return true;
            }
            self.change_broker(id, |change| change.in_controlled_shutdown = 1);
            self.update_leaders(format!("broker {id} is stopping"));
            let line =
                format!("broker {id} is stopping, and gives up the partitions it leads: {led}");
            self.conclude("broker.stopping", line, now);
            self.renew_session(id, now).shutdown_offset = Some(self.head.offset);
            return false;
        }
        // A new active controller does not know the offset, and takes a later one.
        let end = self.head.offset;
        let awaited = *self
            .renew_session(id, now)
            .shutdown_offset
            .get_or_insert(end);
        let seen = |id| (self.sessions.get(id)).map_or(Offset::NONE, |it| it.metadata_offset);
        let mut others = self.head.brokers.values().filter(|it| it.is_active());
        others.all(|it| seen(it.broker_id) >= awaited)
    }
}
