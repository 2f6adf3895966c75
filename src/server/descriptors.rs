//! Shares out the process's file descriptors.

use rustix::process::{Resource, getrlimit};

/// Neither clients nor logs can take the descriptors that the other needs.
pub struct Descriptors {
    pub for_logs: usize,
    pub for_connections: usize,
}

impl Descriptors {
    /// For listeners, locks, and the files that the pool opens for a moment.
    const SPARE: usize = 64;

    pub fn share_out(open_logs_max: usize) -> Self {
        let limit = getrlimit(Resource::Nofile).current;
        let limit = limit.map_or(usize::MAX, |limit| limit as usize);
        let for_logs = (limit / 4).clamp(4, open_logs_max);
        let for_connections = limit.saturating_sub(for_logs + Self::SPARE).max(1);
        Self {
            for_logs,
            for_connections,
        }
    }
}
