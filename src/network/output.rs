//! Writes replies to a socket: small pieces gathered into one call, large file ranges by `sendfile`.

use std::io;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use crate::protocol::{Encoded, FileRange, Piece};

/// Below this, copying a range costs less than a system call of its own.
const SENDFILE_MIN_BYTES: usize = 32 << 10;
/// Also the most that a reply holds in memory of its record data.
const GATHERED_MAX_BYTES: usize = 128 << 10;

pub trait Output: AsyncWrite + Unpin + Send + Sync + 'static {
    /// The socket, if bytes go onto it as they are.
    fn bare(&self) -> Option<&TcpStream>;
}

impl Output for tokio::net::tcp::OwnedWriteHalf {
    fn bare(&self) -> Option<&TcpStream> {
        Some(self.as_ref())
    }
}

impl Output for tokio::io::WriteHalf<TlsStream<TcpStream>> {
    fn bare(&self) -> Option<&TcpStream> {
        None
    }
}

pub async fn write_frames(socket: &mut impl Output, frames: Vec<Encoded>) -> io::Result<()> {
    let mut gathered = Vec::new();
    for piece in frames.into_iter().flat_map(|frame| frame.pieces) {
        match piece {
            Piece::Bytes(bytes) if gathered.is_empty() => gathered = bytes.into(),
            Piece::Bytes(bytes) => gathered.extend_from_slice(&bytes),
            Piece::File(mut range) => {
                if range.size >= SENDFILE_MIN_BYTES && socket.bare().is_some() {
                    flush(socket, &mut gathered).await?;
                    send_file(socket, &mut range).await?;
                }
                copy_file(socket, range, &mut gathered).await?;
            }
        }
    }
    flush(socket, &mut gathered).await?;
    // TLS keeps back what the socket had no room for.
    socket.flush().await
}

async fn flush(socket: &mut impl Output, gathered: &mut Vec<u8>) -> io::Result<()> {
    socket.write_all(gathered).await?;
    gathered.clear();
    Ok(())
}

async fn copy_file(
    socket: &mut impl Output,
    mut range: FileRange,
    gathered: &mut Vec<u8>,
) -> io::Result<()> {
    while range.size > 0 {
        if gathered.len() >= GATHERED_MAX_BYTES {
            flush(socket, gathered).await?;
        }
        let (start, size) = (gathered.len(), range.size.min(GATHERED_MAX_BYTES));
        gathered.resize(start + size, 0);
        (range.file).read_exact_at(&mut gathered[start..], range.position)?;
        range.advance(size);
    }
    Ok(())
}

/// Leaves in `range` what cannot be sent this way.
#[cfg(target_os = "linux")]
async fn send_file(output: &impl Output, range: &mut FileRange) -> io::Result<()> {
    while let Some(socket) = output.bare().filter(|_| range.size > 0) {
        let send = || {
            range.file.with_descriptor(&mut |file| {
                let mut position = range.position;
                Ok(rustix::fs::sendfile(
                    socket,
                    file,
                    Some(&mut position),
                    range.size,
                )?)
            })
        };
        match socket.async_io(tokio::io::Interest::WRITABLE, send).await {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(sent) => range.advance(sent),
            Err(error) => match error.kind() {
                io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput => break,
                _ => return Err(error),
            },
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
async fn send_file(_output: &impl Output, _range: &mut FileRange) -> io::Result<()> {
    Ok(())
}
