//! `advertised.listeners` at run time: a container's mapped ports are known only after its start.

use super::value::{Problem, Value, list_items};
use super::{Config, Listener, listeners};

pub const ADVERTISED_LISTENERS: &str = "advertised.listeners";

/// Holds a new value to the rules of start-up.
pub fn check_advertised(config: &Config, text: &str) -> Result<(), Problem> {
    let mut changed = config.clone();
    changed.set(ADVERTISED_LISTENERS, text)?;
    listeners::resolve(&mut changed).map_err(|invalid| Problem::Other(invalid.cure))
}

/// The entry for one listener.
pub fn advertised_in(text: &str, name: &str) -> Option<Listener> {
    let mut entries = list_items(text).filter_map(|item| Listener::parse(item).ok());
    entries.find(|entry| entry.name == name)
}
