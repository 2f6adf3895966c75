//! The ways in which the filesystem in memory can be made to fail.

use rustix::io::Errno;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Read,
    Open,
    Create,
    Write,
    /// Of the bytes that are there already, which needs no space.
    WriteAgain,
    Truncate,
    Rename,
    Remove,
    Sync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskFault {
    /// This share of the calls that need space fails.
    FullDisk {
        percent: u8,
    },
    /// This share of the calls that need a descriptor fails.
    NoDescriptors {
        percent: u8,
    },
    /// One change fails, after this many have succeeded.
    FailedWrite {
        after: u32,
    },
    FailedSync {
        after: u32,
    },
    /// After this many changes and syncs, every call fails: the process has died in mid-step.
    Halt {
        after: u32,
    },
}

#[derive(Default)]
pub struct DiskFaults {
    pub armed: Vec<DiskFault>,
    pub is_halted: bool,
    /// A `FailedWrite` or a `FailedSync` has struck.
    pub has_failed: bool,
}

impl DiskFaults {
    pub fn check(&mut self, call: Call, rng: &mut fastrand::Rng) -> Result<(), Errno> {
        use Call::{Create, Open, Read, Sync, Write};
        let mut result = Ok(());
        self.armed.retain_mut(|trouble| {
            let (countdown, struck) = match (trouble, call) {
                (DiskFault::FullDisk { percent }, Create | Write) if rng.u8(..100) < *percent => {
                    result = result.and(Err(Errno::NOSPC));
                    return true;
                }
                (DiskFault::NoDescriptors { percent }, Open) if rng.u8(..100) < *percent => {
                    result = result.and(Err(Errno::MFILE));
                    return true;
                }
                (_, Read | Open) | (DiskFault::FailedWrite { .. }, Sync) => return true,
                (DiskFault::FailedWrite { after }, _) | (DiskFault::FailedSync { after }, Sync) => {
                    (after, &mut self.has_failed)
                }
                (DiskFault::Halt { after }, _) => (after, &mut self.is_halted),
                _ => return true,
            };
            let Some(left) = countdown.checked_sub(1) else {
                (*struck, result) = (true, Err(Errno::IO));
                return false;
            };
            *countdown = left;
            true
        });
        result
    }
}
