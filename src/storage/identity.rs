//! The files that say whose a directory is: `meta.properties` and `partition.metadata`.

use std::path::{Path, PathBuf};

use super::{Disk, Result, StorageError, names};
use crate::config::properties;
use crate::types::{Text, TopicId, Uuid};

pub const META_PROPERTIES: &str = "meta.properties";

pub struct Identity {
    pub cluster_id: Text,
    pub directory_id: Option<Uuid>,
}

/// Why `meta.properties` does not show the directory to be this node's.
#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("{path}: {source}")]
    Syntax {
        path: PathBuf,
        source: properties::SyntaxError,
    },
    #[error("{path} has no {key}; restore the file or use another directory")]
    MissingKey { path: PathBuf, key: &'static str },
    #[error("{path} is a ZooKeeper cluster's; use another directory")]
    ZooKeeper { path: PathBuf },
    #[error("{path} has the unknown version {version}; use another directory")]
    UnknownVersion { path: PathBuf, version: Text },
    #[error("{path} belongs to node {owner}, but node.id is {node_id}; set node.id={owner}")]
    OtherNode {
        path: PathBuf,
        owner: Text,
        node_id: i32,
    },
}

/// That of a formatted log directory, after checking that it is this node's.
pub fn read(
    disk: &Disk,
    directory: &Path,
    node_id: i32,
) -> Result<Option<Identity>, IdentityError> {
    let path = directory.join(META_PROPERTIES);
    let Some(bytes) = disk.read(&path)? else {
        return Ok(None);
    };
    let entries = match properties::parse(&bytes) {
        Ok(entries) => entries,
        Err(source) => return Err(IdentityError::Syntax { path, source }),
    };
    let value = |key: &'static str| {
        let entry = entries.iter().rev().find(|entry| entry.key == key);
        let missing = || IdentityError::MissingKey {
            path: path.clone(),
            key,
        };
        entry.map(|entry| entry.value.trim()).ok_or_else(missing)
    };
    match value("version")? {
        "1" => {}
        "0" => return Err(IdentityError::ZooKeeper { path }),
        newer => {
            let version = newer.into();
            return Err(IdentityError::UnknownVersion { path, version });
        }
    }
    let owner = value("node.id")?;
    if owner.parse() != Ok(node_id) {
        return Err(IdentityError::OtherNode {
            path,
            owner: owner.into(),
            node_id,
        });
    }
    Ok(Some(Identity {
        cluster_id: value("cluster.id")?.into(),
        directory_id: value("directory.id").ok().and_then(|id| id.parse().ok()),
    }))
}

pub fn format(
    disk: &Disk,
    directory: &Path,
    cluster_id: &str,
    node_id: i32,
    directory_id: Uuid,
) -> Result<()> {
    let text = format!(
        "version=1\ncluster.id={cluster_id}\nnode.id={node_id}\ndirectory.id={directory_id}\n"
    );
    // First, since a later start takes the file for proof that the directory is on disk.
    let mut parents = directory.ancestors().skip(1);
    parents.next().map_or(Ok(()), |parent| disk.sync(parent))?;
    // One that this user cannot sync was not made by it either.
    parents.for_each(|parent| _ = disk.sync(parent));
    disk.replace(&directory.join(META_PROPERTIES), text.as_bytes())
}

/// `None` if the file is missing or torn, as it can be until the partition's first sync.
pub fn read_topic_id(disk: &Disk, directory: &Path) -> Result<Option<TopicId>> {
    let bytes = disk.read(&directory.join(names::PARTITION_METADATA))?;
    let text = String::from_utf8(bytes.unwrap_or_default()).unwrap_or_default();
    let id = text.lines().find_map(|line| line.strip_prefix("topic_id:"));
    Ok(id.and_then(|id| id.trim().parse().ok()).map(TopicId))
}

/// For a new log, whose first sync makes it durable.
pub fn write_topic_id(disk: &Disk, directory: &Path, id: TopicId) -> Result<()> {
    let path = directory.join(names::PARTITION_METADATA);
    disk.write(&path, &topic_id_text(id)).map(drop)
}

pub fn restore_topic_id(disk: &Disk, directory: &Path, id: TopicId) -> Result<()> {
    disk.replace(
        &directory.join(names::PARTITION_METADATA),
        &topic_id_text(id),
    )
}

fn topic_id_text(id: TopicId) -> Vec<u8> {
    format!("version: 0\ntopic_id: {id}").into_bytes()
}
