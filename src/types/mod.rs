//! The vocabulary that every other module shares.

mod acl;
mod api_error;
mod api_key;
mod as_text;
mod error_code;
mod ids;
mod machine;
mod numbers;
mod pattern;
mod principal;
mod re2;
mod transaction;

pub use acl::{Operation, PatternType, PermissionType, ResourceType, UnknownAclCode};
pub use api_error::{ApiError, ApiResult, code_of};
pub use api_key::ApiKey;
pub(crate) use as_text::serialize_as_text;
pub use error_code::ErrorCode;
pub use ids::{Client, PartitionId, TopicId, TopicPartition, Uuid, internal};
pub use machine::{Answer, Handle, Machine, Reply};
pub use numbers::{LeaderEpoch, Offset, Producer, ProducerEpoch, ProducerId, Timestamp};
pub use pattern::whole_match;
pub use principal::Principal;
pub use re2::Pattern;
pub use transaction::{Isolation, Marker, TxnProtocol, TxnResult, TxnState};

/// A string that is cheap to clone into messages and events.
pub type Text = std::sync::Arc<str>;
