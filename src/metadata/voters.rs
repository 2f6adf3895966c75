//! The control records by which a broker learns where the controllers are, if its settings
//! list no voters.

use bytes::Bytes;

use super::MetadataImage;
use super::records::layout;
use super::replay::{VersionRange, Voter, Voters, control};
use crate::protocol::{Reader, Writer};
use crate::record::{Batch, BatchBuilder};
use crate::types::Timestamp;

/// A record version of 0, `kraft.version` 1, and no tagged fields.
const KRAFT_VERSION_RECORD: [u8; 5] = [0, 0, 0, 1, 0];

impl MetadataImage {
    pub fn has_voters(&self) -> bool {
        self.quorum_records.contains_key(&control::VOTERS)
    }

    /// Empty for a quorum whose voters are listed in the settings.
    pub fn voters(&self) -> Vec<Voter> {
        let read = |value: &Bytes| {
            let version = Reader::of_stored(value, layout(0)).read().ok()?;
            Reader::of_stored(value, layout(version))
                .read::<Voters>()
                .ok()
        };
        let record = self.quorum_records.get(&control::VOTERS).and_then(read);
        record.map(|it| it.voters).unwrap_or_default()
    }

    /// The batch that makes these the voters, unless they are.
    pub fn change_of_voters(&self, voters: Vec<Voter>, now: Timestamp) -> Option<Batch> {
        let record = encode(voters);
        if self.quorum_records.get(&control::VOTERS) == Some(&record) {
            return None;
        }
        let mut builder = BatchBuilder::new(now).control();
        let mut push = |kind: i16, value: &[u8]| {
            builder.push(Some(&i32::from(kind).to_be_bytes()), Some(value));
        };
        if !self.has_voters() {
            push(control::KRAFT_VERSION, &KRAFT_VERSION_RECORD);
        }
        push(control::VOTERS, &record);
        Some(builder.finish())
    }
}

fn encode(mut voters: Vec<Voter>) -> Bytes {
    for voter in &mut voters {
        voter.kraft_versions = VersionRange { min: 0, max: 1 };
    }
    let mut writer = Writer::new(layout(0));
    writer.write(&Voters { version: 0, voters });
    writer.into_plain_bytes()
}
