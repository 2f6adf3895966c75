//! Record data in a message: bytes that arrived, or a range of a log file on its way out.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;

use super::{DecodeError, Piece, Reader, Shape, Wire, Writer};

/// Below this, a copy is cheaper than one more piece to write.
const SPLICE_MIN_BYTES: usize = 4096;

/// A file whose bytes can be sent.
pub trait RangeSource: Send + Sync {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;

    /// Lends the descriptor, for `sendfile`. Fails as `Unsupported` where there is none.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    fn with_descriptor(
        &self,
        use_it: &mut dyn FnMut(BorrowedFd<'_>) -> io::Result<usize>,
    ) -> io::Result<usize>;
}

#[derive(Clone)]
pub struct FileRange {
    pub file: Arc<dyn RangeSource>,
    pub position: u64,
    pub size: usize,
}

impl FileRange {
    pub fn advance(&mut self, size: usize) {
        self.position += size as u64;
        self.size -= size;
    }

    pub fn read(&self) -> io::Result<Bytes> {
        let mut bytes = vec![0; self.size];
        self.file.read_exact_at(&mut bytes, self.position)?;
        Ok(bytes.into())
    }
}

impl fmt::Debug for FileRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes at {}", self.size, self.position)
    }
}

crate::types::serialize_as_text!("{:?}": FileRange);

/// Never null when sent, since some clients fail on that; null is received as empty.
#[derive(Clone)]
pub enum Records {
    Bytes(Bytes),
    File(FileRange),
}

impl Records {
    pub fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::File(range) => range.size,
        }
    }

    /// What a decoded message holds; decoding never yields a file range.
    pub fn into_received(self) -> Bytes {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::File(_) => unreachable!("only replies hold file ranges"),
        }
    }
}

impl Default for Records {
    fn default() -> Self {
        Self::Bytes(Bytes::new())
    }
}

impl PartialEq for Records {
    fn eq(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Bytes(left), Self::Bytes(right)) if left == right)
    }
}

/// Users' data stays out of the log.
impl fmt::Debug for Records {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "<{} bytes>", self.size())
    }
}

impl Wire for Records {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        let length = reader.array_length()?.unwrap_or(0);
        reader.take(length).map(Self::Bytes)
    }

    fn encode(&self, writer: &mut Writer) {
        writer.array_length(Some(self.size()));
        match self {
            Self::Bytes(bytes) if bytes.len() < SPLICE_MIN_BYTES => writer.put(bytes),
            Self::Bytes(bytes) => writer.splice(Piece::Bytes(bytes.clone())),
            Self::File(range) => writer.splice(Piece::File(range.clone())),
        }
    }

    fn to_json(&self, _version: i16) -> serde_json::Value {
        format!("{self:?}").into()
    }

    fn shape() -> Shape {
        Shape::Records
    }
}
