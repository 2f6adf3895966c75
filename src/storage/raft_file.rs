//! The file of a controller's Raft log: a run of frames, each synced before the next is written.
//! `docs/storage.md` has the layout.

use std::io::IoSlice;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use crc_fast::crc32_iscsi;

use super::disk::{Disk, SharedFile};
use super::{Result, StorageError};

pub(super) const FILE_NAME: &str = "klamm.raft";
/// The size of the contents, their checksum, and a checksum of those two.
const HEADER_BYTES: usize = 12;

pub struct RaftFile {
    disk: Arc<Disk>,
    file: Arc<SharedFile>,
    size_bytes: u64,
}

impl RaftFile {
    pub(super) fn new(disk: &Arc<Disk>, directory: &Path) -> Self {
        Self {
            disk: disk.clone(),
            file: disk.file(directory.join(FILE_NAME)),
            size_bytes: 0,
        }
    }

    pub fn path(&self) -> PathBuf {
        self.file.path().to_owned()
    }

    /// The contents of its frames, which are durable once this returns. `None` if there is no file.
    pub fn recover(&mut self) -> Result<Option<Vec<Bytes>>> {
        let Some(bytes) = self.disk.read(self.file.path())?.map(Bytes::from) else {
            return Ok(None);
        };
        let (mut frames, mut last_start, mut end) = (Vec::new(), 0, 0);
        while let Some(contents) = frame_at(&bytes[end..]) {
            frames.push(bytes.slice_ref(contents));
            (last_start, end) = (end, end + HEADER_BYTES + contents.len());
        }
        // A crash can tear only the last frame, and never the first.
        let next = end + header_at(&bytes[end..]).map_or(1, |(size, _)| HEADER_BYTES + size);
        if frames.is_empty() || (next..bytes.len()).any(|at| frame_at(&bytes[at..]).is_some()) {
            return Err(StorageError::Damaged {
                path: self.path(),
                position: end as u64,
                cause: "a frame does not match its checksum".into(),
            });
        }
        self.size_bytes = end as u64;
        self.file.cut_back(self.size_bytes)?;
        if last_start > 0 {
            self.file.write_again(last_start as u64..self.size_bytes)?;
        }
        self.file.sync()?;
        Ok(Some(frames))
    }

    /// Makes this the only frame. A crash leaves either the old file or the new.
    pub fn replace(&mut self, contents: &[u8]) -> Result<()> {
        let frame = [&header(contents), contents].concat();
        let replace = || self.disk.replace(self.file.path(), &frame);
        self.disk.reserves.release_for(replace)?;
        self.file = self.disk.file(self.path());
        self.size_bytes = frame.len() as u64;
        Ok(())
    }

    /// After a shortage the file is as it was.
    pub fn append(&mut self, contents: &[u8]) -> Result<()> {
        let header = header(contents);
        let parts = || [IoSlice::new(&header), IoSlice::new(contents)];
        let append = || self.file.append(self.size_bytes, &mut parts());
        self.disk.reserves.release_for(append)?;
        self.file.sync()?;
        self.size_bytes += (HEADER_BYTES + contents.len()) as u64;
        Ok(())
    }
}

fn header(contents: &[u8]) -> Vec<u8> {
    let mut header = Vec::with_capacity(HEADER_BYTES);
    header.put_u32(contents.len() as u32);
    header.put_u32(crc32_iscsi(contents));
    header.put_u32(crc32_iscsi(&header));
    header
}

/// The size and the checksum of the contents.
fn header_at(bytes: &[u8]) -> Option<(usize, u32)> {
    let mut header = bytes.get(..HEADER_BYTES)?;
    let (size, checksum) = (header.get_u32(), header.get_u32());
    (header.get_u32() == crc32_iscsi(&bytes[..8])).then_some((size as usize, checksum))
}

fn frame_at(bytes: &[u8]) -> Option<&[u8]> {
    let (size, checksum) = header_at(bytes)?;
    let contents = bytes[HEADER_BYTES..].get(..size)?;
    (crc32_iscsi(contents) == checksum).then_some(contents)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::OsFileSystem;

    const FRAMES: [&[u8]; 3] = [b"first", b"second", b"third"];

    fn open(directory: &Path) -> RaftFile {
        RaftFile::new(&Disk::new(Arc::new(OsFileSystem), 8), directory)
    }

    fn written(directory: &Path) -> Vec<u8> {
        let mut file = open(directory);
        assert_eq!(file.recover().unwrap(), None);
        file.replace(b"replaced").unwrap();
        file.append(b"replaced too").unwrap();
        file.replace(FRAMES[0]).unwrap();
        (FRAMES[1..].iter()).for_each(|it| file.append(it).unwrap());
        std::fs::read(file.path()).unwrap()
    }

    #[test]
    fn a_torn_last_frame_is_cut_off_and_the_next_takes_its_place() {
        let directory = tempfile::tempdir().unwrap();
        let whole = written(directory.path());
        for kept in whole.len() - HEADER_BYTES - FRAMES[2].len()..whole.len() {
            for size in [kept, whole.len()] {
                let mut torn = whole[..kept].to_vec();
                torn.resize(size, 0);
                std::fs::write(directory.path().join(FILE_NAME), torn).unwrap();
                let mut file = open(directory.path());
                assert_eq!(file.recover().unwrap().unwrap(), FRAMES[..2]);
                file.append(b"4").unwrap();
                let frames = open(directory.path()).recover().unwrap().unwrap();
                assert_eq!(frames, [FRAMES[0], FRAMES[1], b"4"]);
            }
        }
    }

    #[test]
    fn damage_before_the_last_frame_is_refused_and_left_as_it_is() {
        let directory = tempfile::tempdir().unwrap();
        let (whole, path) = (written(directory.path()), directory.path().join(FILE_NAME));
        for position in 0..whole.len() - HEADER_BYTES - FRAMES[2].len() {
            let mut damaged = whole.clone();
            damaged[position] ^= 0x10;
            std::fs::write(&path, &damaged).unwrap();
            let error = open(directory.path()).recover().unwrap_err();
            assert!(matches!(error, StorageError::Damaged { .. }), "{error}");
            assert_eq!(std::fs::read(&path).unwrap(), damaged);
        }
    }
}
