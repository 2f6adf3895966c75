//! gzip, as Java's `GZIPInputStream` reads it.

use bytes::Buf;
use flate2::Crc;
use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF as FLAGS;
use miniz_oxide::inflate::core::{DecompressorOxide, decompress};

use super::{Error, take};

const MAGIC_AND_METHOD: [u8; 3] = [0x1f, 0x8b, 8];
const HAS_CHECKSUM: u8 = 0x02;
const HAS_EXTRA: u8 = 0x04;
const HAS_NAME: u8 = 0x08;
const HAS_COMMENT: u8 = 0x10;
/// A header and a trailer with nothing between them.
const FRAMING_BYTES: usize = 18;
/// By how much the output grows at a time.
const STEP_MIN_BYTES: usize = 4 << 10;
const STEP_MAX_BYTES: usize = 256 << 10;

/// Reads members for as long as a valid header follows, and ignores the rest.
pub fn read(mut input: &[u8], max_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut output = Vec::new();
    skip_header(&mut input)?;
    loop {
        let start = output.len();
        inflate(&mut input, &mut output, max_bytes)?;
        let member = checksum(&output[start..]);
        if [input.try_get_u32_le()?, input.try_get_u32_le()?] != [member.sum(), member.amount()] {
            return Err(Error::Corrupt("the gzip trailer does not match the data"));
        }
        if input.len() <= FRAMING_BYTES || skip_header(&mut input).is_err() {
            return Ok(output);
        }
    }
}

/// flate2 would read zeros for a match that lies before the member's start, where Java fails.
fn inflate(input: &mut &[u8], output: &mut Vec<u8>, max_bytes: usize) -> Result<(), Error> {
    let (mut state, start, mut size) = (DecompressorOxide::new(), output.len(), 0);
    loop {
        output.resize(start + size + size.clamp(STEP_MIN_BYTES, STEP_MAX_BYTES), 0);
        let (status, read, written) =
            decompress(&mut state, input, &mut output[start..], size, FLAGS);
        input.advance(read);
        size += written;
        output.truncate(start + size);
        match status {
            _ if output.len() > max_bytes => return Err(Error::Oversized),
            TINFLStatus::Done => return Ok(()),
            TINFLStatus::HasMoreOutput => {}
            TINFLStatus::FailedCannotMakeProgress => return Err(Error::CutShort),
            _ => return Err(Error::Corrupt("the deflate stream is invalid")),
        }
    }
}

/// Unlike most readers, Java ignores the reserved flags.
fn skip_header(input: &mut &[u8]) -> Result<(), Error> {
    let whole = *input;
    if take(input, MAGIC_AND_METHOD.len())? != MAGIC_AND_METHOD {
        return Err(Error::Corrupt("it has no gzip header"));
    }
    let flags = input.try_get_u8()?;
    let _time_and_system = take(input, 6)?;
    if flags & HAS_EXTRA != 0 {
        let size = input.try_get_u16_le()?;
        take(input, size.into())?;
    }
    for text in [HAS_NAME, HAS_COMMENT] {
        while flags & text != 0 && input.try_get_u8()? != 0 {}
    }
    let header = &whole[..whole.len() - input.len()];
    if flags & HAS_CHECKSUM != 0 && input.try_get_u16_le()? != checksum(header).sum() as u16 {
        return Err(Error::Corrupt("the gzip header's checksum is wrong"));
    }
    Ok(())
}

fn checksum(bytes: &[u8]) -> Crc {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc
}
