//! Why the broker closed a connection, where the operator should see it.

use std::io;

use crate::api::CloseReason;
use crate::network::FrameError;
use crate::security::NoPrincipal;

#[derive(Debug, thiserror::Error)]
pub enum ConnectionError {
    #[error("its TLS handshake failed: {0}")]
    TlsHandshake(io::Error),
    #[error(transparent)]
    Certificate(NoPrincipal),
    #[error("it did not finish {0} within klamm.handshake.timeout.ms")]
    HandshakeTimedOut(&'static str),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("a frame of {0} bytes did not arrive within klamm.request.receive.timeout.ms")]
    FrameTimedOut(usize),
    #[error(
        "a frame of {0} bytes found no room in queued.max.request.bytes \
         within klamm.request.receive.timeout.ms"
    )]
    NoRoomForFrame(usize),
    #[error(transparent)]
    Request(#[from] CloseReason),
    #[error("a reply could not be sent: {0}")]
    Write(io::Error),
    #[error("it read no reply for connections.max.idle.ms")]
    ReplyUnread,
}

pub enum Closing {
    Normally(&'static str),
    /// For a reason that the operator should see.
    Because(ConnectionError),
}

impl Closing {
    pub fn too_slow(step: &'static str) -> Self {
        Self::Because(ConnectionError::HandshakeTimedOut(step))
    }
}
