//! The few filesystem calls that storage makes, as a trait that tests can implement in memory.

use std::fs;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use crate::types::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// For reading and writing; a missing file is created.
    Write,
}

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total_bytes: u64,
    pub usable_bytes: u64,
    /// For root, that includes the blocks which the file system keeps from other users.
    pub writable_bytes: u64,
}

pub trait FileSystem: Send + Sync {
    /// A directory can be opened for reading, to sync its entries.
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>>;

    /// Names that are not UTF-8 are none of ours, and are left out.
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;

    fn size(&self, path: &Path) -> io::Result<u64>;

    /// Also creates missing parents.
    fn create_directory(&self, path: &Path) -> io::Result<()>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove_file(&self, path: &Path) -> io::Result<()>;

    /// Removes its contents too.
    fn remove_directory(&self, path: &Path) -> io::Result<()>;

    /// Of the volume that holds `path`, if that can be told.
    fn space(&self, _path: &Path) -> Option<Space> {
        None
    }

    /// When the file was last written, if that can be told.
    fn modified(&self, _path: &Path) -> Option<Timestamp> {
        None
    }
}

pub trait File: Send + Sync {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;

    fn write_all_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()>;

    fn size(&self) -> io::Result<u64>;

    fn truncate(&self, size: u64) -> io::Result<()>;

    /// Gives an empty file this size, with disk space behind it.
    fn allocate(&self, size: u64) -> io::Result<()>;

    fn sync(&self) -> io::Result<()>;

    /// The first position from `position` on that may hold something other than zeros.
    fn skip_hole(&self, position: u64) -> Option<u64> {
        Some(position)
    }

    /// Takes a lock that lasts until the file is closed. False if another holds it.
    fn try_lock(&self) -> io::Result<bool>;

    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}

pub struct OsFileSystem;

impl FileSystem for OsFileSystem {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let write = access == Access::Write;
        let mut options = fs::File::options();
        options.read(true).write(write).create(write);
        Ok(Arc::new(options.open(path)?))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(directory)? {
            names.extend(entry?.file_name().into_string());
        }
        Ok(names)
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.len())
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn modified(&self, path: &Path) -> Option<Timestamp> {
        let time = fs::metadata(path).ok()?.modified().ok()?;
        let elapsed_ms = time.duration_since(UNIX_EPOCH).ok()?.as_millis();
        elapsed_ms.try_into().ok().map(Timestamp)
    }

    fn space(&self, path: &Path) -> Option<Space> {
        let volume = rustix::fs::statvfs(path).ok()?;
        let writable_blocks = match rustix::process::geteuid().is_root() {
            true => volume.f_bfree,
            false => volume.f_bavail,
        };
        Some(Space {
            writable_bytes: writable_blocks.saturating_mul(volume.f_frsize),
            total_bytes: volume.f_blocks.saturating_mul(volume.f_frsize),
            usable_bytes: volume.f_bavail.saturating_mul(volume.f_frsize),
        })
    }
}

impl File for fs::File {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buffer, position)
    }

    fn write_all_at(&self, mut parts: &mut [IoSlice<'_>], mut position: u64) -> io::Result<()> {
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(self, parts, position))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            IoSlice::advance_slices(&mut parts, written);
            position += written as u64;
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let flags = rustix::fs::FallocateFlags::empty();
        Ok(rustix::io::retry_on_intr(|| {
            rustix::fs::fallocate(self, flags, 0, size)
        })?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(any(target_os = "linux", target_os = "macos"))]
    fn skip_hole(&self, position: u64) -> Option<u64> {
        match rustix::fs::seek(self, rustix::fs::SeekFrom::Data(position)) {
            Err(rustix::io::Errno::NXIO) => None,
            found => Some(found.unwrap_or(position)),
        }
    }

    fn try_lock(&self) -> io::Result<bool> {
        let locked = fs::File::try_lock(self).map_err(io::Error::from);
        // Kafka takes the other kind of lock, and Linux keeps the two apart.
        #[cfg(target_os = "linux")]
        let locked = locked.and_then(|()| {
            let operation = rustix::fs::FlockOperation::NonBlockingLockExclusive;
            Ok(rustix::fs::fcntl_lock(self, operation)?)
        });
        match locked {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            locked => locked.map(|()| true),
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }
}
