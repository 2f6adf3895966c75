//! The layout of a message as data, for what reads messages without knowing their types.

use serde_json::Value;

use super::{DecodeError, Field, Reader, Wire};
use crate::types::ErrorCode;

/// It is made when asked for, so a broker that never asks holds none.
pub type ShapeOf = fn() -> Shape;

pub enum Shape {
    /// A value of a fixed width, with the name that Kafka's protocol guide gives its type.
    Fixed(&'static str, fn(&mut Reader) -> Result<Value, DecodeError>),
    ErrorCode,
    Text,
    Bytes,
    Records,
    Array(ShapeOf),
    Nullable(ShapeOf),
    Struct(Vec<Member>),
}

pub struct Member {
    pub name: &'static str,
    pub field: Field,
    pub shape: ShapeOf,
}

impl Shape {
    pub fn fixed<T: Wire>(name: &'static str) -> Self {
        Self::Fixed(name, |reader| Ok(reader.read::<T>()?.to_json(0)))
    }

    /// Makes the JSON of a value of this shape fit for a log: errors go by their names, and opaque
    /// bytes, which may be anything, by their size.
    pub fn summarize(&self, value: &mut Value) {
        match (self, &mut *value) {
            (Self::ErrorCode, Value::Number(code)) => {
                let code = ErrorCode(code.as_i64().unwrap_or_default() as i16);
                *value = code.to_string().into();
            }
            (Self::Bytes, Value::String(hex)) => {
                *value = format!("<{} bytes>", hex.len() / 2).into();
            }
            (Self::Nullable(inner), value) => inner().summarize(value),
            (Self::Array(item), Value::Array(items)) => {
                let item = item();
                items.iter_mut().for_each(|it| item.summarize(it));
            }
            (Self::Struct(members), Value::Object(fields)) => {
                for member in members {
                    if let Some(field) = fields.get_mut(member.name) {
                        (member.shape)().summarize(field);
                    }
                }
            }
            _ => {}
        }
    }
}

/// The fields that `message` has in `version`, fit for a log.
pub fn summary<T: Wire>(message: &T, version: i16) -> Value {
    let mut fields = message.to_json(version);
    T::shape().summarize(&mut fields);
    fields
}
