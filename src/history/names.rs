//! The checker knows things by number, and asks for a name only to describe a violation.

/// An event's place in the history, from 1. Events whose order does not matter may share one.
pub type Line = std::num::NonZeroU32;

/// One producer or consumer, from its creation to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientNumber(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionNumber(pub u32);

/// From 0, in the order in which the checker was told of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TxnNumber(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordNumber {
    pub partition: PartitionNumber,
    /// From 0 in each partition, in the order in which the checker was told of them.
    pub write: u32,
    /// Within that write.
    pub index: u32,
}

/// Each name stands in a sentence, as "transaction 3 of producer 1" does.
pub trait Names {
    fn client(&self, client: ClientNumber) -> String;
    fn partition(&self, partition: PartitionNumber) -> String;
    fn transaction(&self, transaction: TxnNumber) -> String;
    fn record(&self, record: RecordNumber) -> String;
}
