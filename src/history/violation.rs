//! What the checker finds.

use std::collections::BTreeMap;

use serde::Serialize;

use super::names::Line;

/// Of each kind. The rest are only counted.
const KEPT_MAX: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Lost,
    Unseen,
    Torn,
    AbortedButVisible,
    ReadBeforeCommit,
    RefusedButKept,
    Doubled,
    OffsetReused,
    Reordered,
    Skipped,
    Backwards,
    Cycle,
    Foreign,
    Hanging,
    Crash,
}

impl Kind {
    /// As in JSON.
    pub fn name(self) -> String {
        let value = serde_json::json!(self);
        value.as_str().unwrap_or_default().into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Violation {
    pub kind: Kind,
    pub detail: String,
    /// The events that show it without the rest of the history, in order.
    #[serde(skip)]
    pub lines: Vec<Line>,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub violations: Vec<Violation>,
    pub counts: BTreeMap<Kind, u64>,
}

impl Verdict {
    pub(super) fn report(
        &mut self,
        kind: Kind,
        lines: impl IntoIterator<Item = Option<Line>>,
        detail: String,
    ) {
        let count = self.counts.entry(kind).or_default();
        *count += 1;
        if *count <= KEPT_MAX {
            let mut lines: Vec<_> = lines.into_iter().flatten().collect();
            lines.sort_unstable();
            lines.dedup();
            self.violations.push(Violation {
                kind,
                detail,
                lines,
            });
        }
    }
}
