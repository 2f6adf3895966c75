//! Kafka's frames on a socket: reading requests, writing replies, and calling a broker as its client.

mod buffers;
mod client;
mod client_error;
mod client_stream;
mod codec;
mod limits;
mod output;

pub use client::Connection;
pub use client_error::ClientError;
pub use codec::{Frame, FrameCodec, FrameError};
pub use limits::ConnectionLimits;
pub use output::{Output, write_frames};
