//! What consumer, share and streams groups have in common, after Kafka's `ModernGroup`: the
//! coordinator assigns, and each member follows by heartbeats, at its own pace.
//!
//! A change of members, subscriptions or topics raises the group's epoch. The next heartbeat works
//! out a target assignment for that epoch. A member reaches the epoch by giving up what is no longer
//! its own, and gets each new piece of work once its last owner has let go.

mod group;
mod member;
mod members;
pub mod partitions;

pub use group::{AWAY, JOINING, LEAVING, ModernGroup, Protocol, check_heartbeat, is_blank};
pub use member::{Current, Member, Progress};
pub use members::Details;
