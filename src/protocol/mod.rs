//! Kafka's wire format, in both directions, for requests and for the records of the internal logs.
//!
//! Decoding trusts nothing: every count is checked against the bytes left, and every allocation is
//! charged to a budget. Encoding yields pieces, so that record data is never copied.

mod fields;
mod frame;
mod macros;
pub mod messages;
mod reader;
mod records;
mod shape;
#[cfg(test)]
pub mod testing;
mod writer;

pub use fields::{Field, Wire};
pub use frame::{
    Request, RequestHeader, Schema, decode_response, encode_request, encode_response, encode_token,
};
pub(crate) use macros::{request, wire};
pub use reader::{DecodeError, Reader};
pub use records::{FileRange, RangeSource, Records};
pub use shape::{Member, Shape, ShapeOf, summary};
pub use writer::{Encoded, Piece, Writer};

/// The "flexible since" of a message that has no flexible version.
pub const NEVER_FLEXIBLE: i16 = i16::MAX;

/// Which of a message's layouts is being read or written.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub version: i16,
    /// Flexible versions have varint lengths and tagged fields.
    pub flexible: bool,
}

impl Layout {
    pub fn new(version: i16, flexible_since: i16) -> Self {
        let flexible = version >= flexible_since;
        Self { version, flexible }
    }
}

/// Java reads a string's length as an `i16`, even where the wire has a varint.
const STRING_MAX_BYTES: usize = i16::MAX as usize;
