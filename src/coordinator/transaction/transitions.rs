//! Every change of state that a transactional id can make. The coordinator makes no other.

use crate::events::Cause;
use crate::types::TxnState::{self, *};

pub struct Rule {
    pub from: &'static [TxnState],
    pub to: TxnState,
    pub causes: &'static [Cause],
}

/// No transaction is open.
const IDLE: &[TxnState] = &[Empty, CompleteCommit, CompleteAbort];

const ADDING: &[Cause] = &[
    Cause::AddPartitionsToTxn,
    Cause::AddOffsetsToTxn,
    Cause::Produce,
    Cause::TxnOffsetCommit,
];

#[rustfmt::skip]
pub const TRANSITIONS: &[Rule] = &[
    // A new incarnation of the producer gets a higher epoch, which fences the one before.
    Rule { from: IDLE,             to: Empty,          causes: &[Cause::InitProducerId] },

    // The first partition opens a transaction and starts its clock.
    Rule { from: IDLE,             to: Ongoing,        causes: ADDING },
    Rule { from: &[Ongoing],       to: Ongoing,        causes: ADDING },

    // Phase one. Once this record is durable the outcome is fixed, whatever fails later.
    Rule { from: &[Ongoing],       to: PrepareCommit,  causes: &[Cause::EndTxn] },
    Rule { from: &[Ongoing],       to: PrepareAbort,   causes: &[Cause::EndTxn, Cause::Fenced, Cause::Timeout, Cause::Operator] },
    // A V2 producer may abort without knowing whether a write of its own has opened a transaction.
    Rule { from: IDLE,             to: PrepareAbort,   causes: &[Cause::EndTxn] },

    // Phase two: every partition has committed its marker.
    Rule { from: &[PrepareCommit], to: CompleteCommit, causes: &[Cause::MarkersWritten] },
    Rule { from: &[PrepareAbort],  to: CompleteAbort,  causes: &[Cause::MarkersWritten] },

    Rule { from: IDLE,             to: Dead,           causes: &[Cause::Expired] },
];

pub fn is_allowed(from: TxnState, to: TxnState, cause: Cause) -> bool {
    let allows = |rule: &Rule| rule.to == to && rule.from.contains(&from);
    (TRANSITIONS.iter()).any(|rule| allows(rule) && rule.causes.contains(&cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_draws_this_table() {
        let mut lines = vec!["state idle <<choice>>".to_owned(), "[*] --> Empty".into()];
        lines.extend(IDLE.iter().map(|state| format!("{state} --> idle")));
        for Rule { from, to, causes } in TRANSITIONS {
            let causes: Vec<_> = causes.iter().map(|cause| cause.name()).collect();
            let sources = match *from {
                IDLE => vec!["idle"],
                states => states.iter().map(|state| state.name()).collect(),
            };
            let edge = |source| format!("{source} --> {to}: {}", causes.join(", "));
            lines.extend(sources.into_iter().map(edge));
        }
        let diagram = format!("stateDiagram-v2\n    {}\n```", lines.join("\n    "));
        let manual = include_str!("../../../docs/transactions.md");
        assert!(
            manual.contains(&diagram),
            "docs/transactions.md needs:\n{diagram}"
        );
    }
}
