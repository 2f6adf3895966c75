//! The types that a field can have, and the versions in which it exists.

use bytes::Bytes;
use serde_json::Value;

use super::{DecodeError, Reader, STRING_MAX_BYTES, Shape, Writer};
use crate::types::{
    ErrorCode, LeaderEpoch, Offset, ProducerEpoch, ProducerId, Text, Timestamp, TopicId, Uuid,
};

/// What the allocator and `Arc` spend on a string besides its bytes.
const ALLOCATION_OVERHEAD_BYTES: usize = 32;
/// An item as small as a partition's index still costs its handler a message and an answer.
const ITEM_MIN_BYTES: usize = 128;
const UNEXPECTED_NULL: DecodeError = DecodeError::Invalid("a required field is null");

pub trait Wire: Sized {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError>;

    fn encode(&self, writer: &mut Writer);

    /// The fields that exist in `version`, for people to read.
    fn to_json(&self, version: i16) -> Value;

    fn shape() -> Shape;

    /// Of a reply that has this field.
    fn throttle_time_ms(&mut self) -> Option<&mut i32> {
        None
    }

    /// The first error that it holds, at any depth.
    fn any_error(&self) -> Option<ErrorCode> {
        None
    }

    /// A struct marks null with a leading byte. Types with a length override this.
    fn decode_nullable(reader: &mut Reader) -> Result<Option<Self>, DecodeError> {
        let present = reader.read::<i8>()? >= 0;
        present.then(|| reader.read()).transpose()
    }

    fn encode_nullable(value: Option<&Self>, writer: &mut Writer) {
        writer.write(&if value.is_some() { 1_i8 } else { -1 });
        if let Some(value) = value {
            writer.write(value);
        }
    }

    fn is_null(&self) -> bool {
        false
    }
}

/// The options that stand in square brackets after a field's type.
#[derive(Clone, Copy)]
pub struct Field {
    since: i16,
    until: i16,
    null_since: i16,
    tag: Option<u32>,
}

impl Field {
    pub const ALWAYS: Self = Self {
        since: 0,
        until: i16::MAX,
        null_since: 0,
        tag: None,
    };

    pub const fn since(self, since: i16) -> Self {
        Self { since, ..self }
    }

    pub const fn until(self, until: i16) -> Self {
        Self { until, ..self }
    }

    pub const fn null_since(self, null_since: i16) -> Self {
        Self { null_since, ..self }
    }

    pub const fn tag(self, tag: u32) -> Self {
        let tag = Some(tag);
        Self { tag, ..self }
    }

    pub fn exists_in(self, version: i16) -> bool {
        (self.since..=self.until).contains(&version)
    }

    pub fn allows_null_in(self, version: i16) -> bool {
        version >= self.null_since
    }

    pub fn tag_in(self, version: i16) -> Option<u32> {
        self.tag.filter(|_| self.exists_in(version))
    }

    pub fn is_inline_in(self, version: i16) -> bool {
        self.tag.is_none() && self.exists_in(version)
    }

    pub fn decode<T: Wire>(self, reader: &mut Reader) -> Result<T, DecodeError> {
        let value: T = reader.read()?;
        match value.is_null() && !self.allows_null_in(reader.layout.version) {
            true => Err(UNEXPECTED_NULL),
            false => Ok(value),
        }
    }
}

macro_rules! fixed_width {
    ($($number:ty: $name:literal),*) => {$(
        impl Wire for $number {
            fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
                reader.array().map(Self::from_be_bytes)
            }

            fn encode(&self, writer: &mut Writer) {
                writer.put(&self.to_be_bytes());
            }

            fn to_json(&self, _version: i16) -> Value {
                (*self).into()
            }

            fn shape() -> Shape {
                Shape::fixed::<Self>($name)
            }
        }
    )*};
}

fixed_width! {
    i8: "INT8", i16: "INT16", u16: "UINT16", i32: "INT32", u32: "UINT32", i64: "INT64", f64: "FLOAT64"
}

macro_rules! newtype {
    ($($name:ident($inner:ty)),*) => {$(
        impl Wire for $name {
            fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
                reader.read().map(Self)
            }

            fn encode(&self, writer: &mut Writer) {
                writer.write(&self.0);
            }

            fn to_json(&self, version: i16) -> Value {
                self.0.to_json(version)
            }

            fn shape() -> Shape {
                <$inner>::shape()
            }
        }
    )*};
}

newtype!(
    LeaderEpoch(i32),
    Offset(i64),
    ProducerEpoch(i16),
    ProducerId(i64),
    Timestamp(i64),
    TopicId(Uuid)
);

impl Wire for ErrorCode {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.read().map(Self)
    }

    fn encode(&self, writer: &mut Writer) {
        writer.write(&self.0);
    }

    fn to_json(&self, _version: i16) -> Value {
        self.0.into()
    }

    fn shape() -> Shape {
        Shape::ErrorCode
    }

    fn any_error(&self) -> Option<ErrorCode> {
        self.is_error().then_some(*self)
    }
}

impl Wire for bool {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        Ok(reader.read::<i8>()? != 0)
    }

    fn encode(&self, writer: &mut Writer) {
        writer.write(&i8::from(*self));
    }

    fn to_json(&self, _version: i16) -> Value {
        (*self).into()
    }

    fn shape() -> Shape {
        Shape::fixed::<Self>("BOOLEAN")
    }
}

impl Wire for Uuid {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        Ok(Self(u128::from_be_bytes(reader.array()?)))
    }

    fn encode(&self, writer: &mut Writer) {
        writer.put(&self.0.to_be_bytes());
    }

    fn to_json(&self, _version: i16) -> Value {
        self.to_string().into()
    }

    fn shape() -> Shape {
        Shape::fixed::<Self>("UUID")
    }
}

impl Wire for Text {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        Self::decode_nullable(reader)?.ok_or(UNEXPECTED_NULL)
    }

    fn decode_nullable(reader: &mut Reader) -> Result<Option<Self>, DecodeError> {
        const TOO_LONG: DecodeError = DecodeError::Invalid("a string is over 32,767 bytes long");
        let Some(length) = reader.string_length()? else {
            return Ok(None);
        };
        if length > STRING_MAX_BYTES {
            return Err(TOO_LONG);
        }
        let bytes = reader.take(length)?;
        // As in Java, bad UTF-8 is replaced, which can make the string longer.
        let text = String::from_utf8_lossy(&bytes);
        if text.len() > STRING_MAX_BYTES {
            return Err(TOO_LONG);
        }
        reader.charge(text.len() + ALLOCATION_OVERHEAD_BYTES)?;
        Ok(Some(text.into()))
    }

    fn encode(&self, writer: &mut Writer) {
        // Only an error message that quotes a long name can be over the limit.
        let mut length = self.len().min(STRING_MAX_BYTES);
        while !self.is_char_boundary(length) {
            length -= 1;
        }
        writer.string_length(Some(length));
        writer.put(&self.as_bytes()[..length]);
    }

    fn encode_nullable(value: Option<&Self>, writer: &mut Writer) {
        match value {
            Some(text) => writer.write(text),
            None => writer.string_length(None),
        }
    }

    fn to_json(&self, _version: i16) -> Value {
        (**self).into()
    }

    fn shape() -> Shape {
        Shape::Text
    }
}

impl Wire for Bytes {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        Self::decode_nullable(reader)?.ok_or(UNEXPECTED_NULL)
    }

    fn decode_nullable(reader: &mut Reader) -> Result<Option<Self>, DecodeError> {
        let Some(length) = reader.array_length()? else {
            return Ok(None);
        };
        reader.charge(length + ALLOCATION_OVERHEAD_BYTES)?;
        // A copy, because a slice that is kept would keep the connection's whole buffer.
        Ok(Some(Self::copy_from_slice(&reader.take(length)?)))
    }

    fn encode(&self, writer: &mut Writer) {
        writer.array_length(Some(self.len()));
        writer.put(self);
    }

    fn encode_nullable(value: Option<&Self>, writer: &mut Writer) {
        match value {
            Some(bytes) => writer.write(bytes),
            None => writer.array_length(None),
        }
    }

    fn to_json(&self, _version: i16) -> Value {
        format!("{self:x}").into()
    }

    fn shape() -> Shape {
        Shape::Bytes
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        Self::decode_nullable(reader)?.ok_or(UNEXPECTED_NULL)
    }

    fn decode_nullable(reader: &mut Reader) -> Result<Option<Self>, DecodeError> {
        let Some(length) = reader.array_length()? else {
            return Ok(None);
        };
        reader.charge(length.saturating_mul(size_of::<T>().max(ITEM_MIN_BYTES)))?;
        let mut items = Self::with_capacity(length);
        for _ in 0..length {
            items.push(reader.read()?);
        }
        Ok(Some(items))
    }

    fn encode(&self, writer: &mut Writer) {
        writer.array_length(Some(self.len()));
        self.iter().for_each(|item| writer.write(item));
    }

    fn encode_nullable(value: Option<&Self>, writer: &mut Writer) {
        match value {
            Some(items) => writer.write(items),
            None => writer.array_length(None),
        }
    }

    fn to_json(&self, version: i16) -> Value {
        self.iter().map(|item| item.to_json(version)).collect()
    }

    fn shape() -> Shape {
        Shape::Array(T::shape)
    }

    fn any_error(&self) -> Option<ErrorCode> {
        self.iter().find_map(T::any_error)
    }
}

impl<T: Wire> Wire for Option<T> {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        T::decode_nullable(reader)
    }

    fn encode(&self, writer: &mut Writer) {
        T::encode_nullable(self.as_ref(), writer);
    }

    fn to_json(&self, version: i16) -> Value {
        self.as_ref().map(|value| value.to_json(version)).into()
    }

    fn shape() -> Shape {
        Shape::Nullable(T::shape)
    }

    fn any_error(&self) -> Option<ErrorCode> {
        self.as_ref()?.any_error()
    }

    fn is_null(&self) -> bool {
        self.is_none()
    }
}
