//! The `Network` trait over the seeded scheduler: a request is a call of whatever serves its address.

use std::ops::RangeInclusive;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use super::scheduler::Scheduler;
use crate::broker::cluster::{Network, Peer};
use crate::network::ClientError;
use crate::protocol::{Request, decode_response, encode_request};
use crate::types::Timestamp;

/// Takes and gives a frame without its size. `None` closes the connection.
pub type Server = Rc<dyn Fn(Bytes) -> LocalBoxFuture<'static, Option<Bytes>>>;
/// Connects to an address. `None` if it refuses.
pub type Dial = Rc<dyn Fn(&str) -> LocalBoxFuture<'static, Option<Server>>>;

#[derive(Clone)]
pub struct SimNetwork {
    pub scheduler: Rc<Scheduler>,
    pub dial: Dial,
}

fn no_reply(address: &str, reason: &str) -> ClientError {
    ClientError::NoReply {
        address: address.into(),
        reason: reason.into(),
    }
}

impl Network for SimNetwork {
    type Connection = (String, Server);

    async fn connect(&self, _: Peer, address: &str) -> Result<Self::Connection, ClientError> {
        let server = (self.dial)(address).await;
        Ok((
            address.into(),
            server.ok_or_else(|| no_reply(address, "it refuses"))?,
        ))
    }

    async fn send<R: Request>(
        &self,
        (address, server): &mut Self::Connection,
        request: &R,
        spoken: RangeInclusive<i16>,
    ) -> Result<R::Response, ClientError> {
        let frame = encode_request(request, *spoken.end(), 0, "sim").into_bytes();
        let reply = server(frame.expect("a request reads no file").slice(4..)).await;
        let reply = reply.ok_or_else(|| no_reply(address, "it closed the connection"))?;
        let decoded = decode_response::<R>(reply, *spoken.end());
        Ok(decoded.map_err(|it| ClientError::Fatal(it.to_string()))?.1)
    }

    async fn refuses(&self, address: &str) -> bool {
        (self.dial)(address).await.is_none()
    }

    fn now(&self) -> Timestamp {
        self.scheduler.now()
    }

    async fn sleep_ms(&self, duration_ms: i64) {
        self.scheduler.sleep_until(self.now() + duration_ms).await;
    }
}
