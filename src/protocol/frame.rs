//! Request and response headers, and whole frames.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use bytes::Bytes;

use super::{DecodeError, Encoded, Layout, NEVER_FLEXIBLE, Reader, ShapeOf, Wire, Writer};
use crate::types::{ApiKey, Text};

pub trait Request: Wire + Debug + 'static {
    const KEY: ApiKey;
    const FLEXIBLE_SINCE: i16;
    type Response: Wire + Debug + 'static;

    fn layout(version: i16) -> Layout {
        Layout::new(version, Self::FLEXIBLE_SINCE)
    }
}

/// What is known of an API's frames, as data.
pub struct Schema {
    pub versions: RangeInclusive<i16>,
    pub flexible_since: i16,
    /// In the flexible versions.
    pub response_header_has_tags: bool,
    pub request: ShapeOf,
    pub response: ShapeOf,
}

impl Schema {
    pub fn of<R: Request>(versions: RangeInclusive<i16>) -> Self {
        Self {
            versions,
            flexible_since: R::FLEXIBLE_SINCE,
            response_header_has_tags: response_header_has_tags::<R>(),
            request: R::shape,
            response: R::Response::shape,
        }
    }
}

/// The part of a header that is the same in all versions.
#[derive(Clone, Debug)]
pub struct RequestHeader {
    pub api_key: i16,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: Option<Text>,
}

impl RequestHeader {
    /// Reads the header of a frame without its size, and returns a reader of the rest.
    pub fn decode(frame: Bytes, budget_bytes: usize) -> Result<(Self, Reader), DecodeError> {
        let mut reader = Reader::new(frame, Layout::new(0, NEVER_FLEXIBLE), budget_bytes);
        let header = Self {
            api_key: reader.read()?,
            version: reader.read()?,
            correlation_id: reader.read()?,
            client_id: reader.read()?,
        };
        Ok((header, reader))
    }

    /// Reads the rest. Spare bytes at the end are ignored, as Kafka ignores them.
    pub fn decode_body<R: Request>(&self, mut reader: Reader) -> Result<R, DecodeError> {
        reader.layout = R::layout(self.version);
        reader.tagged_fields(|_, _| Ok(()))?;
        reader.read()
    }
}

/// A client reads the reply to ApiVersions before it knows the broker's versions, so that one
/// header never changes.
fn response_header_has_tags<R: Request>() -> bool {
    R::KEY != ApiKey::ApiVersions
}

pub fn encode_response<R: Request>(
    response: &R::Response,
    version: i16,
    correlation_id: i32,
) -> Encoded {
    let mut writer = Writer::new(R::layout(version));
    writer.put(&[0; 4]);
    writer.write(&correlation_id);
    if response_header_has_tags::<R>() {
        writer.tagged_fields(&mut []);
    }
    writer.write(response);
    writer.into_frame()
}

/// A SASL token as it is sent after version 0 of the handshake: a frame with no header.
pub fn encode_token(token: &[u8]) -> Encoded {
    let mut writer = Writer::new(Layout::new(0, NEVER_FLEXIBLE));
    writer.put(&[0; 4]);
    writer.put(token);
    writer.into_frame()
}

pub fn encode_request<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: &str,
) -> Encoded {
    let mut writer = Writer::new(Layout::new(0, NEVER_FLEXIBLE));
    writer.put(&[0; 4]);
    writer.write(&R::KEY.code());
    writer.write(&version);
    writer.write(&correlation_id);
    writer.write(&Text::from(client_id));
    writer.layout = R::layout(version);
    writer.tagged_fields(&mut []);
    writer.write(request);
    writer.into_frame()
}

/// Reads a frame without its size, and returns its correlation id and its body.
pub fn decode_response<R: Request>(
    frame: Bytes,
    version: i16,
) -> Result<(i32, R::Response), DecodeError> {
    const BUDGET_BYTES: usize = 256 << 20;
    let mut reader = Reader::new(frame, R::layout(version), BUDGET_BYTES);
    let correlation_id = reader.read()?;
    if response_header_has_tags::<R>() {
        reader.tagged_fields(|_, _| Ok(()))?;
    }
    Ok((correlation_id, reader.read()?))
}
