//! SaslHandshake v0-1 on a connection that has nothing to prove. On any other it is a step of
//! the `Session`, and reaches no handler.

use std::ops::RangeInclusive;

use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::protocol::messages::sasl_handshake::*;
use crate::types::ErrorCode;

impl Api for SaslHandshakeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const LISTENERS: Listeners = Listeners::Both;

    async fn serve(self, _: &impl Broker, context: &Context) -> SaslHandshakeResponse {
        self.refuse(context, ErrorCode::ILLEGAL_SASL_STATE)
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> SaslHandshakeResponse {
        SaslHandshakeResponse {
            error_code,
            mechanisms: Vec::new(),
        }
    }
}
