//! Cuts a byte stream into Kafka's size-prefixed frames.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio_util::codec::Decoder;

use super::buffers::Buffers;

const SIZE_BYTES: usize = 4;
/// What a connection starts with, and all that most ever need.
const OWN_BUFFER_BYTES: usize = 8 << 10;
/// Frames up to this size share a buffer, so that one read can fetch several.
pub const SMALL_FRAME_BYTES: usize = 64 << 10;
const SHARED_BUFFER_BYTES: usize = 2 * SMALL_FRAME_BYTES;

pub enum Frame {
    /// Without its size.
    Whole(Bytes),
    /// A frame of this size has begun. Nothing is set aside for it until the codec is polled again.
    Announced(usize),
}

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("a frame announces {size} bytes, and {limit} is {max_bytes}")]
    Size {
        size: i32,
        max_bytes: usize,
        limit: &'static str,
    },
    #[error("it sent {0} in place of a Kafka request")]
    OtherProtocol(&'static str),
    #[error("it stopped sending in the middle of a frame")]
    Truncated,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct FrameCodec {
    max_bytes: usize,
    /// A lower limit, for as long as the client has not authenticated.
    pub unauthenticated_max_bytes: Option<usize>,
    has_announced: bool,
    buffers: Buffers,
}

impl FrameCodec {
    pub fn new(max_bytes: usize, buffers: Buffers) -> Self {
        Self {
            max_bytes,
            unauthenticated_max_bytes: None,
            has_announced: false,
            buffers,
        }
    }

    fn make_room(&self, buffer: &mut BytesMut, frame_bytes: usize) {
        let needed = SIZE_BYTES + frame_bytes;
        if buffer.capacity() >= needed {
            return;
        }
        let mut larger = match frame_bytes {
            ..OWN_BUFFER_BYTES => BytesMut::with_capacity(needed.max(OWN_BUFFER_BYTES)),
            OWN_BUFFER_BYTES..=SMALL_FRAME_BYTES => self.buffers.lend(SHARED_BUFFER_BYTES),
            _ => self.buffers.lend(needed),
        };
        larger.extend_from_slice(buffer);
        *buffer = larger;
    }

    fn size(&self, prefix: [u8; SIZE_BYTES]) -> Result<usize, FrameError> {
        let size = i32::from_be_bytes(prefix);
        let (max_bytes, limit) = match self.unauthenticated_max_bytes {
            // Small frames take nothing from the budget that authenticated clients share.
            Some(max) => (
                max.min(SMALL_FRAME_BYTES),
                "the limit before authentication",
            ),
            None => (self.max_bytes, "socket.request.max.bytes"),
        };
        match (usize::try_from(size), &prefix) {
            (Ok(size), _) if size <= max_bytes => Ok(size),
            (_, [0x16, 0x03, ..]) => Err(FrameError::OtherProtocol("a TLS handshake")),
            (_, b"GET " | b"POST" | b"HEAD") => Err(FrameError::OtherProtocol("an HTTP request")),
            _ => Err(FrameError::Size {
                size,
                max_bytes,
                limit,
            }),
        }
    }
}

impl Decoder for FrameCodec {
    type Item = Frame;
    type Error = FrameError;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame>, FrameError> {
        let Some(prefix) = buffer.first_chunk() else {
            if buffer.capacity() < OWN_BUFFER_BYTES / 4 {
                // Or a small frame would soon meet the end of the buffer, and take two reads.
                buffer.reserve(OWN_BUFFER_BYTES);
            }
            return Ok(None);
        };
        let size = self.size(*prefix)?;
        if buffer.len() < SIZE_BYTES + size {
            if !std::mem::replace(&mut self.has_announced, true) {
                return Ok(Some(Frame::Announced(size)));
            }
            self.make_room(buffer, size);
            return Ok(None);
        }
        self.has_announced = false;
        buffer.advance(SIZE_BYTES);
        let frame = buffer.split_to(size).freeze();
        if size > SMALL_FRAME_BYTES && buffer.is_empty() {
            // Or an idle connection would keep the whole allocation of its last large frame.
            *buffer = BytesMut::with_capacity(OWN_BUFFER_BYTES);
        }
        Ok(Some(Frame::Whole(frame)))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame>, FrameError> {
        match self.decode(buffer)? {
            None if !buffer.is_empty() => Err(FrameError::Truncated),
            frame => Ok(frame),
        }
    }
}
