//! Chooses the transactions whose small writes go to the journal first, and to their segments later.

use super::node::Broker;
use crate::config::Durability;
use crate::storage::WriteMode;
use crate::types::Outcome;

/// For a transaction's writes that are sent together. Their answers count only once `commit` has succeeded.
pub fn mode_for(broker: &impl Broker, partition_count: usize) -> WriteMode {
    let config = broker.config();
    let is_wide = partition_count >= config.write_behind_min_partitions as usize;
    // Whoever sets a fault rule wants to see in the segments how far the broker got.
    match is_wide
        && config.durability == Durability::Process
        && config.write_behind_ms > 0
        && !broker.environment().faults.is_armed()
    {
        true => WriteMode::Behind,
        false => WriteMode::Through,
    }
}

pub fn commit(broker: &impl Broker, mode: WriteMode) -> Outcome<()> {
    let committed = match mode {
        WriteMode::Behind => broker.environment().store.write_behind.commit(),
        WriteMode::Through => Ok(()),
    };
    committed.map_err(|error| (&error).into())
}
