//! Records that say which they are, so that the reader can recognise and verify each.

use super::ledger::{RecordName, TxnName};
use crate::record::{BatchBuilder, Record};

/// A prime, so that nearby names get different values, and more than the bytes of a batch.
const DISTINCT_VALUES: usize = 1_048_573;

/// A value is a window into one seeded text, which costs the measured producer nothing to make.
pub struct Payloads {
    text: Vec<u8>,
    value_bytes: usize,
}

impl Payloads {
    pub fn new(seed: u64, value_bytes: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let letters = (0..DISTINCT_VALUES + value_bytes).map(|_| rng.alphanumeric() as u8);
        let text = letters.collect();
        Self { text, value_bytes }
    }

    fn value(&self, name: RecordName) -> &[u8] {
        let TxnName { producer, number } = name.transaction;
        // Values that overlapped would make a batch compress as no real one does.
        let in_batch = u64::from(name.index) * (self.value_bytes as u64 + 1);
        let mixed = u64::from(producer) * 7919 + u64::from(number) * 251 + in_batch;
        &self.text[(mixed % DISTINCT_VALUES as u64) as usize..][..self.value_bytes]
    }

    pub fn push(&self, builder: &mut BatchBuilder, name: RecordName) {
        let TxnName { producer, number } = name.transaction;
        let key = format!("{producer}/{number}/{}", name.index);
        builder.push(Some(key.as_bytes()), Some(self.value(name)));
    }

    pub fn recognise(&self, record: &Record<'_>) -> Option<RecordName> {
        let mut parts = str::from_utf8(record.key?).ok()?.splitn(3, '/');
        let mut next = || parts.next()?.parse().ok();
        let (producer, number, index) = (next()?, next()?, next()?);
        let transaction = TxnName { producer, number };
        let name = RecordName { transaction, index };
        (record.value? == self.value(name)).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Compression;
    use crate::types::Timestamp;

    #[test]
    fn a_record_is_recognised_only_with_its_own_value() {
        let transaction = TxnName {
            producer: 3,
            number: 17,
        };
        let name = RecordName {
            transaction,
            index: 2,
        };
        let mut builder = BatchBuilder::new(Timestamp(0));
        Payloads::new(1, 20).push(&mut builder, name);
        let data = builder.finish().decompress(usize::MAX).unwrap();
        let record = data.records().next().unwrap().unwrap();
        assert_eq!(Payloads::new(1, 20).recognise(&record), Some(name));
        assert_eq!(Payloads::new(2, 20).recognise(&record), None);
    }

    #[test]
    fn the_values_of_a_batch_do_not_repeat_each_other() {
        let payloads = Payloads::new(1, 100);
        let mut builder = BatchBuilder::new(Timestamp(0)).compression(Compression::Zstd);
        let transaction = TxnName {
            producer: 0,
            number: 0,
        };
        (0..1000).for_each(|index| payloads.push(&mut builder, RecordName { transaction, index }));
        assert!(builder.finish().body.len() > 70_000);
    }
}
