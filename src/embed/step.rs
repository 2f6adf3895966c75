//! The public form of a timeline's entry.

use crate::inspect::views;

/// One entry of a transaction's timeline, as `klamm txn show` prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// `request`, `reply`, `transition`, `replayed`, `write-markers`, `marker`, `append`, `offsets`,
    /// `duplicate`, `refusal`, `fault` or `release`. A cluster also has `takeover`, `leader`, `isr`,
    /// `truncation`, `verification`, `verification-reply`, `send-markers`, `marker-reply` and `control`.
    /// More may come.
    pub kind: String,
    /// Where it happened or came from: `client`, `coordinator`, or partitions such as `orders-0`.
    pub from: Vec<String>,
    /// Where a message went, in the same terms.
    pub to: Vec<String>,
    /// The state that a transition enters, under Kafka's name, such as `CompleteCommit`.
    pub state: Option<String>,
    /// The Kafka error of a reply or a refusal, such as `PRODUCER_FENCED`, or `reply lost`.
    pub error: Option<String>,
    /// In a cluster, the node that saw it.
    pub node: Option<i32>,
    /// For a person to read. The wording may change.
    pub description: String,
}

impl Step {
    pub(super) fn new(step: views::Step) -> Self {
        Self {
            kind: step.kind,
            from: step.from,
            to: step.to,
            state: step.state,
            error: step.error,
            node: step.node,
            description: match &*step.detail {
                "" => step.label,
                detail => format!("{}: {detail}", step.label),
            },
        }
    }
}
