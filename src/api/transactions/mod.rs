//! The APIs of transactions and their producers.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod common;
mod describe_producers;
mod describe_transactions;
mod end_txn;
mod init_producer_id;
mod list_transactions;
mod txn_offset_commit;
mod write_txn_markers;
