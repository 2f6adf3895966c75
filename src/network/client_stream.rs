//! A client's socket, with or without TLS, and what its failures mean.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::client_error::ClientError;
use crate::security::ClientSecurity;

const REPLY_MAX_BYTES: u32 = 256 << 20;

trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Socket for T {}

pub struct ClientStream {
    pub address: String,
    socket: BufReader<Box<dyn Socket>>,
}

impl ClientStream {
    pub async fn open(
        address: &str,
        security: &ClientSecurity,
        limit: Duration,
    ) -> Result<Self, ClientError> {
        let connect = async {
            let socket = TcpStream::connect(address).await?;
            // The kernel would go on sending a request that was given up on, even after this process's
            // death. Under V1 a marker that comes so late ends the producer's next transaction.
            socket.set_zero_linger()?;
            socket.set_nodelay(true).map(|()| socket)
        };
        let socket = within(limit, address, connect).await?;
        let socket: Box<dyn Socket> = match &security.tls {
            None => Box::new(socket),
            Some(tls) => {
                let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
                let host = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
                let host = host.map_err(|error| not_admitted(address, error))?;
                let handshake = TlsConnector::from(tls.clone()).connect(host, socket);
                let secured = within(limit, address, handshake).await;
                Box::new(secured.map_err(|it| it.with_hint("is this a TLS listener?"))?)
            }
        };
        Ok(Self {
            address: address.to_owned(),
            socket: BufReader::new(socket),
        })
    }

    /// Sends a frame with its size, and returns the next frame without.
    pub async fn exchange(&mut self, frame: &[u8], limit: Duration) -> Result<Bytes, ClientError> {
        let (socket, address) = (&mut self.socket, &self.address);
        let round_trip = async {
            socket.write_all(frame).await?;
            socket.flush().await?;
            let size = socket.read_u32().await?;
            if size > REPLY_MAX_BYTES {
                return Ok(Err(size));
            }
            // Filling it with zeros first would cost a follower as much as the checksum does.
            let (mut frame, mut rest) =
                (Vec::with_capacity(size as usize), socket.take(size.into()));
            while rest.limit() > 0 {
                if rest.read_buf(&mut frame).await? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
            Ok(Ok(frame.into()))
        };
        (within(limit, address, round_trip).await?).map_err(|size| stranger(address, size))
    }
}

/// Names the other protocol whose first bytes were taken for a size.
fn stranger(address: &str, size: u32) -> ClientError {
    ClientError::Fatal(match &size.to_be_bytes() {
        [0x15, 3, ..] => {
            format!("{address} is a TLS listener; set security.protocol to SSL or SASL_SSL")
        }
        b"HTTP" => format!("{address} speaks HTTP, and is not a Kafka listener"),
        _ => format!("{address} announces a reply of {size} bytes; is this a Kafka listener?"),
    })
}

pub fn not_admitted(address: &str, reason: impl ToString) -> ClientError {
    ClientError::NotAdmitted {
        address: address.to_owned(),
        reason: reason.to_string(),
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
        Ok(Err(error)) => match error.get_ref().and_then(|it| it.downcast_ref()) {
            Some(tls) => return Err(not_admitted(address, explain(tls))),
            None => error.to_string(),
        },
        Err(_) => format!("it was silent for {}", humantime::format_duration(limit)),
    };
    let address = address.to_owned();
    Err(ClientError::NoReply { address, reason })
}

fn explain(error: &rustls::Error) -> String {
    match error {
        rustls::Error::Other(cause) => cause.to_string(),
        rustls::Error::AlertReceived(alert) => format!(
            "it ended TLS with the alert {alert:?}; it may want a client certificate that it trusts"
        ),
        rustls::Error::InvalidMessage(_) => "it does not speak TLS".into(),
        other => other.to_string(),
    }
}
