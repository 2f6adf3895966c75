//! zstd, as Java's `ZstdInputStream` reads it.

use ::zstd::stream::raw::{Decoder, Operation};
use ::zstd::zstd_safe::DCtx;

use super::{Error, append};

/// Kafka's. libzstd waives its limit on the window for a frame that it can decode into this at one go.
const BUFFER_BYTES: usize = 16 << 10;

pub fn read(input: &[u8], max_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut decoder = Decoder::new()?;
    let (mut buffer, mut output) = (vec![0; BUFFER_BYTES], Vec::new());
    let mut has_ended_a_frame = false;
    // Java overlooks a cut-off frame if a whole one ends within the last piece that it reads.
    for mut piece in input.chunks(DCtx::in_size()) {
        has_ended_a_frame = false;
        loop {
            let step = decoder.run_on_buffers(piece, &mut buffer)?;
            append(&mut output, &buffer[..step.bytes_written], max_bytes)?;
            piece = &piece[step.bytes_read..];
            has_ended_a_frame |= step.remaining == 0;
            if piece.is_empty() && (step.remaining == 0 || step.bytes_written < BUFFER_BYTES) {
                break;
            }
        }
    }
    match has_ended_a_frame {
        true => Ok(output),
        false => Err(Error::CutShort),
    }
}
