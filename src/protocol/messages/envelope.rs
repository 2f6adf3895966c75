use bytes::Bytes;

use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(Envelope: EnvelopeRequest => EnvelopeResponse, flexible since 0);

wire! {
    pub struct EnvelopeRequest {
        /// A request's header and body, with no size before them.
        request_data: Bytes,
        request_principal: Option<Bytes>,
        client_host_address: Bytes,
    }

    pub struct EnvelopeResponse {
        response_data: Option<Bytes>,
        error_code: ErrorCode,
    }

    /// What `request_principal` holds.
    pub struct DefaultPrincipalData {
        version: i16,
        principal_type: Text,
        name: Text,
        token_authenticated: bool,
    }
}
