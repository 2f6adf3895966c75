//! SaslAuthenticate v0-2 on a connection that has nothing to prove. On any other it is a step of
//! the `Session`, and reaches no handler.

use std::ops::RangeInclusive;

use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::protocol::messages::sasl_authenticate::*;
use crate::types::ErrorCode;

impl Api for SaslAuthenticateRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const LISTENERS: Listeners = Listeners::Both;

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
