//! The two macros that define every message.

/// Defines structs with their wire format. A field is `name: Type [options] = default`.
///
/// The options are `since V`, `until V` (inclusive), `null_since V` and `tag N`. In versions that
/// lack a field, it is not written and is read as its default.
macro_rules! wire {
    (@field $($($option:ident $value:literal),+)?) => {
        const { $crate::protocol::Field::ALWAYS $($(.$option($value))+)? }
    };
    (@throttle throttle_time_ms, $place:expr) => { Some(&mut $place) };
    (@throttle $other:ident, $place:expr) => { None };
    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty, $default:expr) => { $default };
    ($(
        $(#[$doc:meta])*
        pub struct $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $type:ty $([$($options:tt)+])? $(= $default:expr)?,
        )+}
    )+) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: wire!(@default $type $(, $default)?),)+ }
            }
        }

        impl $crate::protocol::Wire for $name {
            fn decode(
                reader: &mut $crate::protocol::Reader,
            ) -> Result<Self, $crate::protocol::DecodeError> {
                let version = reader.layout.version;
                let mut message = Self {$(
                    $field: match wire!(@field $($($options)+)?) {
                        field if field.is_inline_in(version) => field.decode(reader)?,
                        _ => wire!(@default $type $(, $default)?),
                    },
                )+};
                reader.tagged_fields(|tag, reader| {
                    $(if wire!(@field $($($options)+)?).tag_in(version) == Some(tag) {
                        message.$field = reader.read()?;
                    })+
                    Ok(())
                })?;
                Ok(message)
            }

            fn encode(&self, writer: &mut $crate::protocol::Writer) {
                let version = writer.layout.version;
                let mut tagged = Vec::new();
                $(match wire!(@field $($($options)+)?) {
                    field if field.is_inline_in(version) => writer.write(&self.$field),
                    field => if let Some(tag) = field.tag_in(version)
                        && PartialEq::ne(&self.$field, &wire!(@default $type $(, $default)?))
                    {
                        tagged.push(writer.tagged(tag, &self.$field));
                    },
                })+
                writer.tagged_fields(&mut tagged);
            }

            fn to_json(&self, version: i16) -> serde_json::Value {
                let mut object = serde_json::Map::new();
                $(if wire!(@field $($($options)+)?).exists_in(version) {
                    object.insert(stringify!($field).into(), self.$field.to_json(version));
                })+
                object.into()
            }

            fn shape() -> $crate::protocol::Shape {
                $crate::protocol::Shape::Struct(vec![$($crate::protocol::Member {
                    name: stringify!($field),
                    field: wire!(@field $($($options)+)?),
                    shape: <$type as $crate::protocol::Wire>::shape,
                },)+])
            }

            fn throttle_time_ms(&mut self) -> Option<&mut i32> {
                None$(.or(wire!(@throttle $field, self.$field)))+
            }

            fn any_error(&self) -> Option<$crate::types::ErrorCode> {
                None$(.or($crate::protocol::Wire::any_error(&self.$field)))+
            }
        }

        /// As the newest version has it, for the log of messages between actors.
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(&$crate::protocol::summary(self, i16::MAX), serializer)
            }
        }

        #[cfg(test)]
        impl $crate::protocol::testing::Arbitrary for $name {
            fn arbitrary(rng: &mut fastrand::Rng, layout: $crate::protocol::Layout) -> Self {
                Self {$(
                    $field: $crate::protocol::testing::field(wire!(@field $($($options)+)?), rng, layout)
                        .unwrap_or(wire!(@default $type $(, $default)?)),
                )+}
            }
        }
    )+};
}

/// Ties a request to its API key and its response.
macro_rules! request {
    ($key:ident: $request:ty => $response:ty, flexible since $flexible_since:expr) => {
        impl $crate::protocol::Request for $request {
            const KEY: $crate::types::ApiKey = $crate::types::ApiKey::$key;
            const FLEXIBLE_SINCE: i16 = $flexible_since;
            type Response = $response;
        }
    };
}

pub(crate) use {request, wire};
