//! One connection to one broker, with the versions that the two have agreed on.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::client_error::ClientError;
use super::client_stream::{ClientStream, not_admitted};
use crate::config::Login;
use crate::protocol::messages::api_versions::{ApiVersionsRequest, ApiVersionsResponse};
use crate::protocol::messages::sasl_authenticate::SaslAuthenticateRequest;
use crate::protocol::messages::sasl_handshake::SaslHandshakeRequest;
use crate::protocol::{Request, decode_response, encode_request};
use crate::security::{ClientSecurity, LoginExchange, random_nonce};
use crate::types::{ErrorCode, Text, TxnProtocol};

/// The first version of ApiVersions whose reply lists features.
const FEATURES_SINCE: i16 = 3;
/// The part of a SASL session after which the client logs in again.
const SESSION_USED_MAX: f64 = 0.8;

/// After a call that fails or is cancelled, a reply may be on its way, so drop the connection.
pub struct Connection {
    stream: ClientStream,
    client_id: Text,
    pub request_timeout: Duration,
    correlation_id: i32,
    offer: ApiVersionsResponse,
    /// With the time from which it is due.
    next_login: Option<(Arc<Login>, Instant)>,
}

impl Connection {
    pub async fn open(
        address: &str,
        software_name: &str,
        client_id: Text,
        request_timeout: Duration,
        security: &ClientSecurity,
    ) -> Result<Self, ClientError> {
        let mut connection = Self {
            stream: ClientStream::open(address, security, request_timeout).await?,
            client_id,
            request_timeout,
            correlation_id: 0,
            offer: ApiVersionsResponse::default(),
            next_login: None,
        };
        // Every broker answers version 0 in a layout that we can read. Before a login, Kafka
        // answers only one such request.
        connection.negotiate(software_name, 0).await?;
        if let Some(login) = &security.login {
            connection.log_in(login.clone()).await?;
        }
        let with_features = FEATURES_SINCE..=FEATURES_SINCE;
        if let Ok(version) = connection.version_of::<ApiVersionsRequest>(with_features) {
            connection.negotiate(software_name, version).await?;
        }
        Ok(connection)
    }

    async fn negotiate(&mut self, software_name: &str, version: i16) -> Result<(), ClientError> {
        let request = ApiVersionsRequest {
            client_software_name: software_name.into(),
            client_software_version: env!("CARGO_PKG_VERSION").into(),
            ..ApiVersionsRequest::default()
        };
        self.offer = self.exchange(&request, version).await?;
        match self.offer.error_code {
            ErrorCode::NONE => Ok(()),
            code => Err(ClientError::Refused(ApiVersionsRequest::KEY, code)),
        }
    }

    async fn log_in(&mut self, login: Arc<Login>) -> Result<(), ClientError> {
        let (started, address) = (Instant::now(), self.stream.address.clone());
        let mechanism = login.mechanism.name();
        let request = SaslHandshakeRequest {
            mechanism: mechanism.into(),
        };
        let version = self.version_of::<SaslHandshakeRequest>(1..=1)?;
        let reply = self.exchange(&request, version).await?;
        let refusal = match reply.error_code {
            ErrorCode::NONE => None,
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                let offered = reply.mechanisms.join(", ");
                Some(format!("it offers {offered}, and not {mechanism}"))
            }
            code => Some(format!("it answers {code}; is this a SASL listener?")),
        };
        refusal.map_or(Ok(()), |reason| Err(not_admitted(&address, reason)))?;

        let version = self.version_of::<SaslAuthenticateRequest>(0..=2)?;
        let (mut exchange, first) = LoginExchange::start(&login, random_nonce());
        let mut token = Some(first);
        while let Some(auth_bytes) = token {
            let request = SaslAuthenticateRequest { auth_bytes };
            let reply = self.exchange(&request, version).await?;
            if reply.error_code.is_error() {
                let (code, words) = (reply.error_code, reply.error_message.unwrap_or_default());
                let reason = format!("it refuses the user {:?} with {code}: {words}", login.user);
                return Err(not_admitted(&address, reason));
            }
            token =
                (exchange.answer(&reply.auth_bytes)).map_err(|it| not_admitted(&address, it))?;
            let lifetime = Duration::from_millis(reply.session_lifetime_ms.max(0) as u64);
            let due = started.checked_add(lifetime.mul_f64(SESSION_USED_MAX));
            self.next_login = (due.filter(|_| !lifetime.is_zero())).map(|due| (login.clone(), due));
        }
        Ok(())
    }

    async fn renew_login(&mut self) -> Result<(), ClientError> {
        match self.next_login.take_if(|(_, due)| *due <= Instant::now()) {
            // Boxed, so that a rare step does not enlarge the future of every request.
            Some((login, _)) => Box::pin(self.log_in(login)).await,
            None => Ok(()),
        }
    }

    pub fn newest_protocol(&self) -> TxnProtocol {
        let mut features = self.offer.finalized_features.iter();
        let feature = features.find(|feature| &*feature.name == "transaction.version");
        TxnProtocol::from_level(feature.map_or(0, |feature| feature.max_version_level))
    }

    /// The newest version that both sides speak.
    pub fn version_of<R: Request>(&self, spoken: RangeInclusive<i16>) -> Result<i16, ClientError> {
        let api = (self.offer.api_keys.iter()).find(|api| api.api_key == R::KEY.code());
        let (oldest, newest) = api.map_or((0, -1), |api| (api.min_version, api.max_version));
        let version = newest.min(*spoken.end());
        if version < oldest.max(*spoken.start()) {
            return Err(ClientError::Fatal(format!(
                "{} serves no version of {} from {} to {}",
                self.stream.address,
                R::KEY,
                spoken.start(),
                spoken.end()
            )));
        }
        Ok(version)
    }

    /// Sends a request in the newest version that both sides speak.
    pub async fn send<R: Request>(
        &mut self,
        request: &R,
        spoken: RangeInclusive<i16>,
    ) -> Result<R::Response, ClientError> {
        self.send_at(request, self.version_of::<R>(spoken)?).await
    }

    pub async fn send_at<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response, ClientError> {
        let frame = self.encode(request, version)?;
        let correlation_id = self.correlation_id;
        let reply = self.exchange_frame(&frame).await?;
        self.decode::<R>(reply, version, correlation_id)
    }

    /// Sends a frame that has its size in front, and returns the reply without its size.
    pub async fn exchange_frame(&mut self, frame: &[u8]) -> Result<Bytes, ClientError> {
        self.renew_login().await?;
        self.stream.exchange(frame, self.request_timeout).await
    }

    /// For the requests that set the connection up.
    async fn exchange<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response, ClientError> {
        let frame = self.encode(request, version)?;
        let reply = self.stream.exchange(&frame, self.request_timeout).await?;
        self.decode::<R>(reply, version, self.correlation_id)
    }

    fn encode<R: Request>(&mut self, request: &R, version: i16) -> Result<Bytes, ClientError> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let encoded = encode_request(request, version, self.correlation_id, &self.client_id);
        let unreadable = |error| ClientError::Fatal(format!("cannot send {}: {error}", R::KEY));
        encoded.into_bytes().map_err(unreadable)
    }

    fn decode<R: Request>(
        &self,
        reply: Bytes,
        version: i16,
        correlation_id: i32,
    ) -> Result<R::Response, ClientError> {
        let problem = match decode_response::<R>(reply, version) {
            Ok((id, response)) if id == correlation_id => return Ok(response),
            Ok(_) => "it answers another request".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(ClientError::Fatal(format!(
            "the reply of {} to {} v{version} is unreadable: {problem}",
            self.stream.address,
            R::KEY
        )))
    }
}
