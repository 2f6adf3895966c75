//! In a cluster, the requests that change metadata are the controller's to answer.

use bytes::Bytes;

use super::close_reason::CloseReason;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::cluster::forward;
use crate::protocol::decode_response;
use crate::types::ErrorCode;

/// `frame` is `request` as it was sent.
pub(super) async fn ask_controller<R: Api>(
    request: &R,
    frame: Bytes,
    broker: &impl Broker,
    context: &Context,
) -> Result<R::Response, CloseReason> {
    if let Some(response) = request.answer_before_forwarding(broker, context) {
        return Ok(response);
    }
    let reply = forward(broker, frame, context.sender(), request.timeout_ms())
        .await
        .and_then(|reply| {
            decode_response::<R>(reply, context.version)
                .or(Err(ErrorCode::UNKNOWN_SERVER_ERROR.into()))
        });
    match reply {
        Ok((_, response)) => Ok(response),
        Err(error) if error.code == ErrorCode::UNSUPPORTED_VERSION => {
            Err(CloseReason::NotServedByController(R::KEY, context.version))
        }
        Err(error) => {
            let mut context = context.clone();
            context.cause = error.reason;
            Ok(request.refuse(&context, error.code))
        }
    }
}
