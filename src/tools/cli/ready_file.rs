//! `--ready-file`: a file that exists while the broker serves, and says where.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::server::Addresses;

const SIZE_MAX_BYTES: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
#[error("--ready-file {path:?}: {source}; name a new file in a directory that can be written")]
pub struct ReadyFileError {
    path: PathBuf,
    source: io::Error,
}

/// Dropping it removes the file.
pub struct ReadyFile(PathBuf);

impl ReadyFile {
    /// Removes what a killed broker left, so that no script takes it for this one's.
    pub fn claim(path: PathBuf) -> Result<Self, ReadyFileError> {
        match remove_stale(&path) {
            Err(source) if source.kind() != ErrorKind::NotFound => {
                Err(ReadyFileError { path, source })
            }
            _ => Ok(Self(path)),
        }
    }

    /// By a rename, so that a reader sees all of it or nothing.
    pub fn write(&self, addresses: &Addresses) -> Result<(), ReadyFileError> {
        let write = || {
            let mut draft = tempfile::Builder::new()
                .permissions(Permissions::from_mode(0o644))
                .tempfile_in(self.0.parent().unwrap_or(Path::new(".")))?;
            for url in addresses.listener_urls() {
                writeln!(draft, "{url}")?;
            }
            if let Some(address) = addresses.http {
                writeln!(draft, "http://{address}")?;
            }
            draft.persist(&self.0)?;
            Ok(())
        };
        write().map_err(|source| ReadyFileError {
            path: self.0.clone(),
            source,
        })
    }
}

impl Drop for ReadyFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// A slip on the command line must not cost a settings file, or a device such as `/dev/null`.
fn remove_stale(path: &Path) -> io::Result<()> {
    let is_url = |line: &str| line.contains("://") && !line.contains(['=', ' ']);
    let metadata = fs::symlink_metadata(path)?;
    let is_small = metadata.is_file() && metadata.len() <= SIZE_MAX_BYTES;
    match is_small
        && String::from_utf8_lossy(&fs::read(path)?)
            .lines()
            .all(is_url)
    {
        true => fs::remove_file(path),
        false => Err(io::Error::other(
            "it exists, and is not a list of addresses",
        )),
    }
}
