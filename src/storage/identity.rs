//! The files that say whose a directory is: `meta.properties` and `partition.metadata`.

use std::path::Path;

use super::{Disk, Result, names};
use crate::config::properties;
use crate::types::{Text, TopicId, Uuid};

pub const META_PROPERTIES: &str = "meta.properties";

pub struct Identity {
    pub cluster_id: Text,
    pub directory_id: Option<Uuid>,
}

/// That of a formatted log directory, after checking that it is this node's.
pub fn read(
    disk: &Disk,
    directory: &Path,
    node_id: i32,
) -> std::result::Result<Option<Identity>, String> {
    let path = directory.join(META_PROPERTIES);
    let Some(bytes) = disk.read(&path).map_err(|error| error.to_string())? else {
        return Ok(None);
    };
    let shown = path.display();
    let entries = properties::parse(&bytes).map_err(|error| format!("{shown}: {error}"))?;
    let value = |key: &str| {
        let entry = entries.iter().rev().find(|entry| entry.key == key);
        let missing = || format!("{shown} has no {key}; restore the file or use another directory");
        entry.map(|entry| entry.value.trim()).ok_or_else(missing)
    };
    match value("version")? {
        "1" => {}
        "0" => Err(format!(
            "{shown} is a ZooKeeper cluster's; use another directory"
        ))?,
        newer => Err(format!(
            "{shown} has the unknown version {newer}; use another directory"
        ))?,
    }
    let owner = value("node.id")?;
    if owner.parse() != Ok(node_id) {
        return Err(format!(
            "{shown} belongs to node {owner}, but node.id is {node_id}; set node.id={owner}"
        ));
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
