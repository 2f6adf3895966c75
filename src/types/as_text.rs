//! The types that stand as one string among the fields of a logged message.

use super::{ApiError, Client, ErrorCode, Isolation, Principal, TopicId, TopicPartition};

/// Implements `Serialize` by a format, such as `"{}"`.
macro_rules! serialize_as_text {
    ($format:literal: $($type:ty),+) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(&format_args!($format, self))
            }
        }
    )+};
}

pub(crate) use serialize_as_text;

serialize_as_text!("{}": ApiError, Client, ErrorCode, Isolation, Principal, TopicId, TopicPartition);
