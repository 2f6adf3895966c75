//! Record batches, in the one format (magic 2) that Kafka 4 stores and sends.

mod batch;
mod builder;
mod compression;
mod records;
mod validate;

pub use batch::{Batch, BatchError, BatchHeader, HEADER_BYTES};
pub use builder::{BatchBuilder, encode_headers};
pub use compression::{Compression, Levels};
pub use records::{Record, RecordData};
pub use validate::{Rejection, Rules, validate};
