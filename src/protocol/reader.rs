//! Reads primitives from untrusted bytes.

use bytes::{Buf, Bytes};

use super::{Layout, Wire};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it ends in the middle of a field")]
    Truncated,
    #[error("it announces {length} items or bytes where only {left} bytes are left")]
    TooLong { length: usize, left: usize },
    #[error("decoding it would take more memory than klamm.request.max.decoded.bytes allows")]
    OverBudget,
    #[error("{0}")]
    Invalid(&'static str),
}

pub struct Reader {
    bytes: Bytes,
    pub layout: Layout,
    budget_bytes: usize,
}

impl Reader {
    pub fn new(bytes: Bytes, layout: Layout, budget_bytes: usize) -> Self {
        Self {
            bytes,
            layout,
            budget_bytes,
        }
    }

    /// For a record of the broker's own logs, whose size already bounds what it decodes to.
    pub fn of_stored(bytes: &[u8], layout: Layout) -> Self {
        Self::new(Bytes::copy_from_slice(bytes), layout, usize::MAX)
    }

    pub fn read<T: Wire>(&mut self) -> Result<T, DecodeError> {
        T::decode(self)
    }

    pub fn remaining(&self) -> usize {
        self.bytes.len()
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let array = *self.bytes.first_chunk().ok_or(DecodeError::Truncated)?;
        self.bytes.advance(N);
        Ok(array)
    }

    pub fn take(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        self.check_left(length)?;
        Ok(self.bytes.split_to(length))
    }

    pub fn unsigned_varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.array()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(DecodeError::Invalid("a varint has more than five bytes"))
    }

    /// The length of a string, or `None` for null.
    pub fn string_length(&mut self) -> Result<Option<usize>, DecodeError> {
        self.length(|reader| reader.read::<i16>().map(i64::from))
    }

    /// The length of an array or of bytes, or `None` for null.
    pub fn array_length(&mut self) -> Result<Option<usize>, DecodeError> {
        self.length(|reader| reader.read::<i32>().map(i64::from))
    }

    fn length(
        &mut self,
        fixed: impl FnOnce(&mut Self) -> Result<i64, DecodeError>,
    ) -> Result<Option<usize>, DecodeError> {
        let length = match self.layout.flexible {
            true => i64::from(self.unsigned_varint()?) - 1,
            false => fixed(self)?,
        };
        let Ok(length) = usize::try_from(length) else {
            return Ok(None);
        };
        self.check_left(length)?;
        Ok(Some(length))
    }

    fn check_left(&self, length: usize) -> Result<(), DecodeError> {
        let left = self.remaining();
        match length <= left {
            true => Ok(()),
            false => Err(DecodeError::TooLong { length, left }),
        }
    }

    /// Must precede every allocation whose size the input chooses.
    pub fn charge(&mut self, size_bytes: usize) -> Result<(), DecodeError> {
        let left = self.budget_bytes.checked_sub(size_bytes);
        self.budget_bytes = left.ok_or(DecodeError::OverBudget)?;
        Ok(())
    }

    /// Offers each tagged field that ends a struct to `read_known`, and skips what it leaves unread.
    pub fn tagged_fields(
        &mut self,
        mut read_known: impl FnMut(u32, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.layout.flexible {
            return Ok(());
        }
        for _ in 0..self.unsigned_varint()? {
            let tag = self.unsigned_varint()?;
            let size = self.unsigned_varint()? as usize;
            let field = self.take(size)?;
            let rest = std::mem::replace(&mut self.bytes, field);
            read_known(tag, self)?;
            self.bytes = rest;
        }
        Ok(())
    }
}
