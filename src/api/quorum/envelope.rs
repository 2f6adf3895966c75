//! Envelope v0: a request that a broker passes on, which is served as if its client had sent it here.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use bytes::Bytes;

use crate::api::dispatch::close_reason::CloseReason;
use crate::api::dispatch::{Incoming, Response};
use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::protocol::messages::envelope::{
    DefaultPrincipalData, EnvelopeRequest, EnvelopeResponse,
};
use crate::protocol::{Layout, Reader};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, Principal};

impl Api for EnvelopeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const LISTENERS: Listeners = Listeners::Controller;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        (context.access).require(Operation::ClusterAction, Target::Cluster)
    }

    async fn serve(self, node: &impl Broker, context: &Context) -> EnvelopeResponse {
        let (response_data, error_code) = match open(self, node, context).await {
            Ok(reply) => (Some(reply), ErrorCode::NONE),
            Err(code) => (None, code),
        };
        EnvelopeResponse {
            response_data,
            error_code,
        }
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> EnvelopeResponse {
        EnvelopeResponse {
            response_data: None,
            error_code,
        }
    }
}

/// Returns the reply with its header.
async fn open(
    envelope: EnvelopeRequest,
    node: &impl Broker,
    context: &Context,
) -> Result<Bytes, ErrorCode> {
    let principal = envelope.request_principal.and_then(principal_in);
    let principal = principal.ok_or(ErrorCode::PRINCIPAL_DESERIALIZATION_FAILURE)?;
    let address = ip_in(&envelope.client_host_address).ok_or(ErrorCode::INVALID_REQUEST)?;
    let (client, frame) = (SocketAddr::new(address, 0), envelope.request_data);
    let request = Incoming::accept(frame, client, &context.advertised, node.config());
    let request = request.map_err(code_for)?.forwarded_for(&principal);
    let request = request.ok_or(ErrorCode::INVALID_REQUEST)?;
    if node.quorum().is_some_and(|it| it.active_epoch().is_none()) {
        return Err(ErrorCode::NOT_CONTROLLER);
    }
    match request.answer(node).await {
        Response::Frame(frame) => {
            let frame = frame
                .into_bytes()
                .or(Err(ErrorCode::UNKNOWN_SERVER_ERROR))?;
            Ok(frame.slice(4..))
        }
        Response::Close(reason) | Response::Last(_, reason) => Err(code_for(reason)),
        Response::Nothing => Err(ErrorCode::UNKNOWN_SERVER_ERROR),
    }
}

fn code_for(reason: CloseReason) -> ErrorCode {
    match reason {
        CloseReason::NotServed(..) | CloseReason::UnknownApi(_) => ErrorCode::UNSUPPORTED_VERSION,
        CloseReason::NotController => ErrorCode::NOT_CONTROLLER,
        _ => ErrorCode::INVALID_REQUEST,
    }
}

fn principal_in(bytes: Bytes) -> Option<Principal> {
    let data: DefaultPrincipalData = Reader::of_stored(&bytes, Layout::new(0, 0)).read().ok()?;
    (data.version == 0).then(|| Principal::of(&data.principal_type, &data.name))
}

fn ip_in(bytes: &[u8]) -> Option<IpAddr> {
    let (v4, v6) = (<[u8; 4]>::try_from(bytes), <[u8; 16]>::try_from(bytes));
    let address = v4.map(IpAddr::from).or(v6.map(IpAddr::from));
    address.ok().map(|it| it.to_canonical())
}
