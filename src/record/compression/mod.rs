//! The four codecs. Each is read by the rules of the Java class that Kafka and its consumers use,
//! which are stricter than the format's in some points and laxer in others.

mod gzip;
mod lz4;
mod snappy;
mod zstd;

use std::io::{self, Read, Write};

use bytes::{Bytes, TryGetError};
use flate2::bufread::MultiGzDecoder;
use lz4_flex::frame::FrameDecoder;

use super::BatchError;
use super::records::Source;

/// The discriminants are the ones in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

/// How hard the codecs work that have a choice.
#[derive(Clone, Copy, Debug)]
pub struct Levels {
    /// From 1 to 9, or -1 for the codec's default.
    pub gzip: i32,
    pub zstd: i32,
}

impl Default for Levels {
    fn default() -> Self {
        Self { gzip: -1, zstd: 3 }
    }
}

impl Compression {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn from_id(id: i16) -> Result<Self, BatchError> {
        let known = Self::ALL.get(id as usize).copied();
        known.ok_or(BatchError::UnknownCompression(id))
    }

    pub(super) fn decompress(
        self,
        body: &Bytes,
        source: Source,
        max_bytes: usize,
    ) -> Result<Bytes, BatchError> {
        let output = match self {
            Self::None => return Ok(body.clone()),
            Self::Gzip => gzip::read(body, max_bytes),
            Self::Snappy => snappy::read(body, max_bytes),
            Self::Lz4 => lz4::read(body, max_bytes),
            Self::Zstd => zstd::read(body, max_bytes),
        };
        // Klamm 0.1.0 stored whatever these decoders read, such as linked lz4 blocks.
        let output = output.or_else(|error| match (source, self, error) {
            (_, _, Error::Oversized) => Err(Error::Oversized),
            (Source::Log, Self::Gzip, _) => read_at_most(MultiGzDecoder::new(&body[..]), max_bytes),
            (Source::Log, Self::Lz4, _) => read_at_most(FrameDecoder::new(&body[..]), max_bytes),
            (Source::Log, Self::Zstd, _) => {
                read_at_most(::zstd::Decoder::with_buffer(&body[..])?, max_bytes)
            }
            (_, _, error) => Err(error),
        });
        output.map(Bytes::from).map_err(|error| match error {
            Error::Oversized => BatchError::Oversized(max_bytes),
            Error::Unsupported(feature) => BatchError::Unsupported(feature),
            other => BatchError::Decompression(other.to_string()),
        })
    }

    pub(super) fn compress(self, input: &[u8], levels: Levels) -> Vec<u8> {
        let compress = || -> io::Result<Vec<u8>> {
            match self {
                Self::None => Ok(input.to_vec()),
                Self::Gzip => {
                    let level = u32::try_from(levels.gzip).map(flate2::Compression::new);
                    let mut encoder =
                        flate2::write::GzEncoder::new(Vec::new(), level.unwrap_or_default());
                    encoder.write_all(input)?;
                    encoder.finish()
                }
                Self::Snappy => snappy::write(input),
                Self::Lz4 => lz4::write(input),
                Self::Zstd => ::zstd::bulk::compress(input, levels.zstd),
            }
        };
        compress().expect("compressing into memory cannot fail")
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("it holds too much")]
    Oversized,
    #[error("it is cut short")]
    CutShort,
    #[error("{0}")]
    Corrupt(&'static str),
    #[error("it uses {0}")]
    Unsupported(&'static str),
    #[error(transparent)]
    Codec(#[from] io::Error),
}

impl From<TryGetError> for Error {
    fn from(_: TryGetError) -> Self {
        Self::CutShort
    }
}

fn take<'a>(input: &mut &'a [u8], size: usize) -> Result<&'a [u8], Error> {
    input.split_off(..size).ok_or(Error::CutShort)
}

fn append(output: &mut Vec<u8>, bytes: &[u8], max_bytes: usize) -> Result<(), Error> {
    if bytes.len() > max_bytes - output.len() {
        return Err(Error::Oversized);
    }
    output.extend_from_slice(bytes);
    Ok(())
}

fn read_at_most(source: impl Read, max_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut output = Vec::new();
    let limit = (max_bytes as u64).saturating_add(1);
    source.take(limit).read_to_end(&mut output)?;
    match output.len() <= max_bytes {
        true => Ok(output),
        false => Err(Error::Oversized),
    }
}
