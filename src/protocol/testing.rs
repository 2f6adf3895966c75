//! Random messages, and the checks that every message must pass.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::protocol::{Decodable, Encodable, Message};
use serde_json::Value;

use super::{Field, Layout, Reader, Records, Request, Wire, Writer};
use crate::types::{
    ErrorCode, LeaderEpoch, Offset, ProducerEpoch, ProducerId, Text, Timestamp, TopicId, Uuid,
};

const SEEDS: u64 = 40;

pub trait Arbitrary: Wire + Debug + PartialEq {
    fn arbitrary(rng: &mut Rng, layout: Layout) -> Self;
}

/// A value that `field` may have in `layout`, or `None` if it does not exist there.
pub fn field<T: Arbitrary>(field: Field, rng: &mut Rng, layout: Layout) -> Option<T> {
    let version = layout.version;
    let exists = field.is_inline_in(version) || (layout.flexible && field.exists_in(version));
    let mut values = std::iter::repeat_with(|| T::arbitrary(rng, layout));
    exists.then(|| values.find(|value| !value.is_null() || field.allows_null_in(version)))?
}

macro_rules! arbitrary {
    ($rng:ident; $($type:ty => $value:expr,)*) => {$(
        impl Arbitrary for $type {
            fn arbitrary($rng: &mut Rng, _: Layout) -> Self {
                $value
            }
        }
    )*};
}

arbitrary! {
    rng;
    bool => rng.bool(),
    i8 => rng.i8(..),
    i16 => rng.i16(..),
    u16 => rng.u16(..),
    i32 => rng.i32(..),
    u32 => rng.u32(..),
    i64 => rng.i64(..),
    f64 => rng.f64(),
    Uuid => Uuid(rng.u128(..)),
    TopicId => TopicId(Uuid(rng.u128(..))),
    ErrorCode => ErrorCode(rng.i16(..)),
    LeaderEpoch => LeaderEpoch(rng.i32(..)),
    Offset => Offset(rng.i64(..)),
    ProducerEpoch => ProducerEpoch(rng.i16(..)),
    ProducerId => ProducerId(rng.i64(..)),
    Timestamp => Timestamp(rng.i64(..)),
    Text => (0..rng.usize(..150)).map(|_| rng.alphanumeric()).collect::<String>().into(),
    Bytes => (0..rng.usize(..150)).map(|_| rng.u8(..)).collect(),
    Records => Records::Bytes((0..rng.usize(..150)).map(|_| rng.u8(..)).collect()),
}

impl<T: Arbitrary> Arbitrary for Vec<T> {
    fn arbitrary(rng: &mut Rng, layout: Layout) -> Self {
        let length = rng.usize(..3);
        (0..length).map(|_| T::arbitrary(rng, layout)).collect()
    }
}

impl<T: Arbitrary> Arbitrary for Option<T> {
    fn arbitrary(rng: &mut Rng, layout: Layout) -> Self {
        rng.bool().then(|| T::arbitrary(rng, layout))
    }
}

/// Checks a request and its response in every version, against themselves and against the
/// `kafka-protocol` crate's type for the same request.
pub fn check_api<Ours, Theirs>(versions: RangeInclusive<i16>)
where
    Ours: Request<Response: Arbitrary> + Arbitrary,
    Theirs: kafka_protocol::protocol::Request<Response: Debug> + Debug,
{
    assert_eq!(Ours::KEY.code(), Theirs::KEY);
    for version in versions {
        check_message::<Ours, Theirs>(Ours::layout(version));
        check_message::<Ours::Response, Theirs::Response>(Ours::layout(version));
    }
}

fn check_message<Ours: Arbitrary, Theirs: Message + Decodable + Encodable + Debug>(layout: Layout) {
    let version = layout.version;
    for (message, bytes) in check_round_trips::<Ours>(layout) {
        if !(Theirs::VERSIONS.min..=Theirs::VERSIONS.max).contains(&version) {
            continue;
        }
        let context = format!("v{version} of {message:?}");
        let theirs = Theirs::decode(&mut bytes.clone(), version).expect(&context);
        let mut again = BytesMut::new();
        theirs.encode(&mut again, version).expect(&context);
        assert_eq!(again, bytes, "{context}");
        check_field_names(&message.to_json(version), &format!("{theirs:?}"));
    }
}

/// Equal bytes would not show two fields of one type in each other's place.
fn check_field_names(ours: &Value, theirs: &str) {
    match ours {
        Value::Array(items) => items
            .iter()
            .for_each(|item| check_field_names(item, theirs)),
        Value::Object(fields) => {
            for (name, value) in fields {
                let label = format!(" {name}: ");
                let mut same_name = theirs.split(&label).skip(1).peekable();
                if value.is_i64() && same_name.peek().is_some() {
                    let expected = value.to_string();
                    let is_equal = |rest: &str| {
                        let printed = rest.split([',', ' ']).next().unwrap_or_default();
                        printed.contains(&expected)
                    };
                    assert!(same_name.any(is_equal), "{name}={value} in {theirs}");
                }
                check_field_names(value, theirs);
            }
        }
        _ => {}
    }
}

/// Checks that random messages survive a round trip and that damaged ones never panic.
pub fn check_round_trips<T: Arbitrary>(layout: Layout) -> Vec<(T, Bytes)> {
    let decode = |bytes: &[u8]| {
        let mut reader = Reader::new(Bytes::copy_from_slice(bytes), layout, 1 << 20);
        reader.read::<T>().map(|read| (read, reader.remaining()))
    };
    let check = |seed| {
        let mut rng = Rng::with_seed(seed);
        let message = T::arbitrary(&mut rng, layout);
        let mut writer = Writer::new(layout);
        writer.write(&message);
        let bytes = writer.into_plain_bytes();

        let (decoded, left) = decode(&bytes).expect("our own encoding decodes");
        assert_eq!((&decoded, left), (&message, 0), "{layout:?}, seed {seed}");
        if !bytes.is_empty() {
            let position = rng.usize(..bytes.len());
            assert!(decode(&bytes[..position]).is_err(), "seed {seed}");
            let mut damaged = bytes.to_vec();
            damaged[position] = rng.u8(..);
            let _ = decode(&damaged);
        }
        (message, bytes)
    };
    (0..SEEDS).map(check).collect()
}
