//! Numbers that must not be mixed up, each as its own type.

use std::fmt;
use std::ops::{Add, Sub};

macro_rules! number {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub struct $name(pub $inner);

        impl $name {
            /// What Kafka sends and stores for "no value".
            pub const NONE: Self = Self(-1);
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}

number! {
    Offset(i64);
    /// Milliseconds since the Unix epoch.
    Timestamp(i64);
    ProducerId(i64);
    ProducerEpoch(i16);
    LeaderEpoch(i32);
}

/// Clients choose many of the operands, so the arithmetic saturates.
macro_rules! distance {
    ($($name:ident),*) => {$(
        impl Add<i64> for $name {
            type Output = Self;

            fn add(self, distance: i64) -> Self {
                Self(self.0.saturating_add(distance))
            }
        }

        impl Sub<i64> for $name {
            type Output = Self;

            fn sub(self, distance: i64) -> Self {
                Self(self.0.saturating_sub(distance))
            }
        }

        impl Sub for $name {
            type Output = i64;

            fn sub(self, earlier: Self) -> i64 {
                self.0.saturating_sub(earlier.0)
            }
        }
    )*};
}

distance!(Offset, Timestamp);

impl ProducerEpoch {
    /// The last epoch that a producer may hold. The one above it is kept for fencing that producer.
    pub const LAST: Self = Self(i16::MAX - 1);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// One incarnation of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
}

impl Producer {
    pub const NONE: Self = Self::new(ProducerId::NONE, ProducerEpoch::NONE);

    pub const fn new(id: ProducerId, epoch: ProducerEpoch) -> Self {
        Self { id, epoch }
    }
}

impl fmt::Display for Producer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "producer {} epoch {}", self.id, self.epoch)
    }
}
