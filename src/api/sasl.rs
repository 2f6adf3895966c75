//! SaslHandshake v0-1 and SaslAuthenticate v0-2 on a connection that has nothing to prove.
//! On any other they are steps of its `Session`, and reach no handler.

use std::ops::RangeInclusive;

use super::{Api, Context};
use crate::broker::Broker;
use crate::protocol::messages::sasl_authenticate::*;
use crate::protocol::messages::sasl_handshake::*;
use crate::types::ErrorCode;

impl Api for SaslHandshakeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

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

impl Api for SaslAuthenticateRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    async fn serve(self, _: &impl Broker, context: &Context) -> SaslAuthenticateResponse {
        SaslAuthenticateResponse {
            error_message: Some("this connection awaits no SASL token".into()),
            ..self.refuse(context, ErrorCode::ILLEGAL_SASL_STATE)
        }
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> SaslAuthenticateResponse {
        SaslAuthenticateResponse {
            error_code,
            ..Default::default()
        }
    }
}
