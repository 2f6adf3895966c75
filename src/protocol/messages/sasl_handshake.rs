use crate::protocol::{NEVER_FLEXIBLE, request, wire};
use crate::types::{ErrorCode, Text};

request!(SaslHandshake: SaslHandshakeRequest => SaslHandshakeResponse, flexible since NEVER_FLEXIBLE);

wire! {
    pub struct SaslHandshakeRequest {
        mechanism: Text,
    }

    pub struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<Text>,
    }
}
