//! One connection to one broker, with the versions that the two have agreed on.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::client_error::ClientError;
use crate::protocol::messages::api_versions::{ApiVersionsRequest, ApiVersionsResponse};
use crate::protocol::{Request, decode_response, encode_request};
use crate::types::{ErrorCode, Text, TxnProtocol};

const REPLY_MAX_BYTES: u32 = 256 << 20;
/// The first version of ApiVersions whose reply lists features.
const FEATURES_SINCE: i16 = 3;

pub struct Connection {
    address: String,
    client_id: Text,
    request_timeout: Duration,
    stream: BufReader<TcpStream>,
    correlation_id: i32,
    offer: ApiVersionsResponse,
}

impl Connection {
    pub async fn open(
        address: &str,
        software_name: &str,
        client_id: Text,
        request_timeout: Duration,
    ) -> Result<Self, ClientError> {
        let connect = async {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true).map(|()| stream)
        };
        let mut connection = Self {
            stream: BufReader::new(within(request_timeout, address, connect).await?),
            address: address.to_owned(),
            client_id,
            request_timeout,
            correlation_id: 0,
            offer: ApiVersionsResponse::default(),
        };
        connection.negotiate(software_name).await?;
        Ok(connection)
    }

    /// Version 0 comes first, because every broker answers it in a layout that we can read.
    async fn negotiate(&mut self, software_name: &str) -> Result<(), ClientError> {
        let request = ApiVersionsRequest {
            client_software_name: software_name.into(),
            client_software_version: env!("CARGO_PKG_VERSION").into(),
            ..ApiVersionsRequest::default()
        };
        self.offer = self.exchange(&request, 0).await?;
        if self.offered::<ApiVersionsRequest>().1 >= FEATURES_SINCE {
            self.offer = self.exchange(&request, FEATURES_SINCE).await?;
        }
        match self.offer.error_code {
            ErrorCode::NONE => Ok(()),
            code => Err(ClientError::Refused(ApiVersionsRequest::KEY, code)),
        }
    }

    fn offered<R: Request>(&self) -> (i16, i16) {
        let api = (self.offer.api_keys.iter()).find(|api| api.api_key == R::KEY.code());
        api.map_or((0, -1), |api| (api.min_version, api.max_version))
    }

    pub fn newest_protocol(&self) -> TxnProtocol {
        let mut features = self.offer.finalized_features.iter();
        let feature = features.find(|feature| &*feature.name == "transaction.version");
        TxnProtocol::from_level(feature.map_or(0, |feature| feature.max_version_level))
    }

    /// Sends a request in the newest version that both sides speak.
    pub async fn send<R: Request>(
        &mut self,
        request: &R,
        spoken: RangeInclusive<i16>,
    ) -> Result<R::Response, ClientError> {
        let (oldest, newest) = self.offered::<R>();
        let version = newest.min(*spoken.end());
        if version < oldest.max(*spoken.start()) {
            return Err(ClientError::Fatal(format!(
                "{} serves no version of {} from {} to {}",
                self.address,
                R::KEY,
                spoken.start(),
                spoken.end()
            )));
        }
        self.exchange(request, version).await
    }

    async fn exchange<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response, ClientError> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let encoded = encode_request(request, version, self.correlation_id, &self.client_id);
        let (stream, address) = (&mut self.stream, &self.address);
        let round_trip = async {
            stream.write_all(&encoded.into_bytes()?).await?;
            let size = stream.read_u32().await?;
            if size > REPLY_MAX_BYTES {
                return Ok(None);
            }
            let mut frame = vec![0; size as usize];
            stream.read_exact(&mut frame).await?;
            Ok(Some(frame))
        };
        let frame = within(self.request_timeout, address, round_trip).await?;
        let problem = match frame.map(|frame| decode_response::<R>(frame.into(), version)) {
            Some(Ok((id, response))) if id == self.correlation_id => return Ok(response),
            Some(Ok(_)) => "it answers another request".to_owned(),
            Some(Err(error)) => error.to_string(),
            None => "its size is absurd; is this a PLAINTEXT Kafka listener?".to_owned(),
        };
        Err(ClientError::Fatal(format!(
            "the reply of {address} to {} v{version} is unreadable: {problem}",
            R::KEY
        )))
    }
}

async fn within<T>(
    limit: Duration,
    address: &str,
    work: impl Future<Output = io::Result<T>>,
) -> Result<T, ClientError> {
    let reason = match timeout(limit, work).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
            "it closed the connection".to_owned()
        }
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it was silent for {}", humantime::format_duration(limit)),
    };
    let address = address.to_owned();
    Err(ClientError::NoReply { address, reason })
}
