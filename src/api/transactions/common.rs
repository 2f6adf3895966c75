//! What the handlers that talk to the transaction coordinator share.

use crate::api::Context;
use crate::coordinator::transaction::Caller;
use crate::events::Cause;
use crate::metadata::MetadataImage;
use crate::types::{ApiResult, ErrorCode, Producer, Text, TopicId, code_of};

pub fn caller(context: &Context, request: Cause, id: &Text, producer: Producer) -> Caller {
    Caller {
        transactional_id: id.clone(),
        producer,
        request,
        client: context.client.clone(),
    }
}

/// The code for `outcome`, for an API whose clients know PRODUCER_FENCED from `fenced_since` on.
pub fn code_for<T>(outcome: &ApiResult<T>, context: &Context, fenced_since: i16) -> ErrorCode {
    match code_of(outcome) {
        ErrorCode::PRODUCER_FENCED if context.version < fenced_since => {
            ErrorCode::INVALID_PRODUCER_EPOCH
        }
        code => code,
    }
}

/// Whether the sender means another topic of this name, since one of the two brokers has yet to learn that it was
/// created again. Clients and Kafka's brokers give no id.
pub fn is_another_topic(image: &MetadataImage, name: &str, id: TopicId) -> bool {
    id != TopicId::ZERO && image.topic(name).is_some_and(|it| it.id != id)
}
