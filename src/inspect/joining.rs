//! Gathers the steps of all nodes, and has them joined.

use serde::{Deserialize, Serialize};

use super::Inspector;
use super::problem::Checked;
use super::questions::Question;
use super::story::{Cursor, Part, join};
use super::timeline::TRANSACTIONS_WITH_MESSAGES;
use super::timelines::{AskSteps, Outline};
use super::views::{Step, Story, Unreachable};

#[derive(Clone, Serialize, Deserialize)]
pub struct AskOutline(Option<String>);

impl Question for AskOutline {
    const NAME: &str = "outline";
    type Answer = Outline;

    async fn answer(self, inspector: &Inspector) -> Checked<Outline> {
        Ok(inspector.timelines.outline(self.0.as_deref()))
    }
}

impl Question for AskSteps {
    const NAME: &str = "steps";
    type Answer = Vec<Part>;

    async fn answer(self, inspector: &Inspector) -> Checked<Vec<Part>> {
        Ok(inspector.timelines.parts(&self))
    }
}

pub fn is_message(step: &Step) -> bool {
    matches!(&*step.kind, "message" | "answer")
}

impl Inspector {
    /// This node answers for all whose timelines are in its process.
    fn must_ask(&self, node: i32) -> bool {
        node == self.peers.node_id || !self.timelines.has(node)
    }

    pub async fn outline(&self, id: Option<&str>) -> (Outline, Vec<Unreachable>) {
        let answers = self.ask_each(|it| self.must_ask(it), AskOutline(id.map(Into::into)));
        let (answers, mut outline) = (answers.await, Outline::default());
        (answers.by_node.into_iter().flat_map(|it| it.1)).for_each(|it| outline.include(it));
        (outline, answers.unreachable)
    }

    /// Of one id, or of all.
    pub async fn story(&self, id: Option<&str>, since: &Cursor, with_messages: bool) -> Story {
        let (outline, mut unreachable) = self.outline(id).await;
        let mut until = outline.until.clone();
        let asked = AskSteps {
            id: id.map(Into::into),
            outline,
            messages: with_messages.then(|| since.clone()),
        };
        let is_wanted = |node| self.must_ask(node) && unreachable.iter().all(|it| it.node != node);
        let answers = self.ask_each(is_wanted, asked).await;
        unreachable.extend(answers.unreachable);
        let mut parts = Vec::new();
        for (node, answer) in answers.by_node {
            let (offset_us, error_us) =
                (self.peers.others.get(&node)).map_or((0, 0), |it| it.clock_offset_us());
            for mut part in answer.unwrap_or_default() {
                (part.steps.iter_mut())
                    .for_each(|(at_us, _)| *at_us = at_us.saturating_add(offset_us));
                parts.push(Part { error_us, ..part });
            }
        }
        // The steps of a node that has gone between the two questions are still to come.
        until.keep_only(|life| parts.iter().any(|it| it.life == life));
        let (steps, cursor) = join(parts, id, since, &until);
        Story {
            steps,
            cursor: cursor.to_string(),
            unreachable,
        }
    }

    /// An id's messages between actors, with its transitions and faults as notes.
    pub async fn joined_messages(&self, id: &str, since: &Cursor) -> Story {
        let mut story = self.story(Some(id), since, true).await;
        let steps = &mut story.steps;
        if *since == Cursor::default() {
            let is_end = |it: &usize| {
                steps[*it]
                    .state
                    .as_ref()
                    .is_some_and(|it| it.starts_with("Complete"))
            };
            let older = (0..steps.len())
                .rev()
                .filter(is_end)
                .nth(TRANSACTIONS_WITH_MESSAGES);
            let first = (older.unwrap_or(0)..steps.len()).find(|it| is_message(&steps[*it]));
            steps.drain(..first.unwrap_or(steps.len()));
        }
        steps.retain_mut(|step| {
            let is_note =
                step.state.is_some() || matches!(&*step.kind, "fault" | "release" | "takeover");
            if is_note {
                step.from = vec!["txn-coordinator".into()];
            }
            is_note || is_message(step) || step.kind == "control"
        });
        story
    }
}
