use bytes::Bytes;

use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(SaslAuthenticate: SaslAuthenticateRequest => SaslAuthenticateResponse, flexible since 2);

wire! {
    pub struct SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }

    pub struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<Text>,
        auth_bytes: Bytes,
        session_lifetime_ms: i64 [since 1],
    }
}
