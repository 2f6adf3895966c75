//! Sends a request to another broker, or to whichever controller is active.

use std::ops::RangeInclusive;

use super::connection::{NodeConnection, Outage, Route};
use super::member::Member;
use super::network::Peer;
use crate::broker::node::Broker;
use crate::metadata::MetadataImage;
use crate::network::ClientError;
use crate::protocol::Request;
use crate::types::{ApiResult, ErrorCode};

pub(super) const RETRY_MS: i64 = 50;

/// For the tasks that only a member starts.
pub(super) fn member<B: Broker>(broker: &B) -> &Member<B::Network> {
    broker.member().expect("only a member calls other nodes")
}

/// It does not wait out a broker that has been fenced.
pub(super) async fn call_broker<B: Broker, R: Request>(
    broker: &B,
    connection: &mut NodeConnection<B::Network>,
    node_id: i32,
    request: &R,
    spoken: RangeInclusive<i16>,
) -> Result<R::Response, ClientError> {
    let listener = &member(broker).settings.inter_broker_listener;
    let route_in = |image: &MetadataImage| {
        let node = image.live_broker(node_id)?;
        let endpoint = node.endpoint(listener)?;
        Some(Route::new(
            &endpoint.host,
            endpoint.port.into(),
            node.broker_epoch,
        ))
    };
    let route = route_in(&broker.metadata()).ok_or_else(|| ClientError::NoReply {
        address: format!("broker {node_id}"),
        reason: format!("it is fenced, or has no listener {listener}"),
    })?;
    let limit_ms = broker.config().request_timeout_ms.into();
    tokio::select! {
        biased;
        response = connection.send(&route, request, spoken, limit_ms) => response,
        () = broker.await_metadata(|image| route_in(image).as_ref() != Some(&route)) => {
            Err(route.no_reply("it has been fenced"))
        }
    }
}

/// One attempt, for a caller that has no connection of its own. A failure is NETWORK_EXCEPTION.
pub async fn ask_broker<R: Request>(
    broker: &impl Broker,
    node_id: i32,
    request: &R,
    spoken: RangeInclusive<i16>,
) -> ApiResult<R::Response> {
    let member = broker.member().ok_or(ErrorCode::NETWORK_EXCEPTION)?;
    let pool = member.pools.of(node_id);
    let _turn = pool.turns.acquire().await;
    let idle = pool.idle.borrow_mut().pop();
    let mut connection = idle.unwrap_or_else(|| member.connection(Peer::Broker));
    let response = call_broker(broker, &mut connection, node_id, request, spoken).await;
    pool.idle.borrow_mut().push(connection);
    response.map_err(|error| ErrorCode::NETWORK_EXCEPTION.because(error.to_string()))
}

/// Tries until the active controller answers. `error_of` finds the reply's NOT_CONTROLLER.
pub(super) async fn call_controller<B: Broker, R: Request>(
    broker: &B,
    connection: &mut NodeConnection<B::Network>,
    request: &R,
    spoken: RangeInclusive<i16>,
    error_of: fn(&R::Response) -> ErrorCode,
) -> R::Response {
    let (controller, mut outage) = (&member(broker).controller, Outage::default());
    let limit_ms = broker.config().request_timeout_ms.into();
    loop {
        let sent = connection.send_to_controller(controller, request, spoken.clone(), limit_ms);
        match sent.await {
            Ok(response) if error_of(&response) != ErrorCode::NOT_CONTROLLER => return response,
            // The metadata fetcher tells of a controller that is gone, and finds the next.
            Ok(_) | Err(ClientError::NoReply { .. }) => {}
            Err(error) => outage.begin("broker", &format!("send {}", R::KEY), &error),
        }
        broker.sleep_ms(RETRY_MS).await;
    }
}

/// Requests list partitions under their topics. `items` must have each topic's together.
pub fn by_topic<K: PartialEq, P>(items: impl IntoIterator<Item = (K, P)>) -> Vec<(K, Vec<P>)> {
    let mut topics: Vec<(K, Vec<P>)> = Vec::new();
    for (topic, partition) in items {
        match topics.last_mut().filter(|(last, _)| *last == topic) {
            Some((_, partitions)) => partitions.push(partition),
            None => topics.push((topic, vec![partition])),
        }
    }
    topics
}
