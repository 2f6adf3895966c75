//! Checks that an application that copies a partition in transactions copies each record once.

use std::collections::BTreeMap;

use super::log::Copied;
use super::names::Line;
use super::pieces::Partition;
use super::violation::Kind;
use crate::types::{Isolation, Offset};

impl Partition<'_> {
    pub fn check_copies(&mut self) {
        let mut destinations: BTreeMap<u32, BTreeMap<usize, &Copied>> = BTreeMap::new();
        for copy in &self.log.copies {
            let piece = self.find(copy.source.write, copy.source.index);
            if self.transactions[copy.transaction]
                .proof_of_commit()
                .is_some()
                && let Some(earlier) =
                    (destinations.entry(copy.destination).or_default()).insert(piece, copy)
            {
                let [one, other] = [earlier, copy].map(|it| self.names.transaction(it.transaction));
                let record = self.name_of(piece);
                let proofs = [earlier, copy].map(|it| self.proof_of_copy(it));
                self.verdict.report(
                    Kind::Doubled,
                    proofs.concat(),
                    format!("{one} and {other} both committed a copy of {record}"),
                );
            }
        }
        if destinations.is_empty() {
            return;
        }
        let mut visible: Vec<_> = (self.pieces.iter().enumerate())
            .filter(|(_, it)| it.first_read(Isolation::ReadCommitted).is_some())
            .filter_map(|(piece, it)| Some((it.place?.1, piece)))
            .collect();
        visible.sort_unstable();
        for copies in destinations.values() {
            self.check_none_left_out(&visible, copies);
        }
    }

    fn check_none_left_out(
        &mut self,
        visible: &[(Offset, usize)],
        copies: &BTreeMap<usize, &Copied>,
    ) {
        let Some(&(offset, left_out)) = visible.iter().find(|it| !copies.contains_key(&it.1))
        else {
            return;
        };
        let placed = (copies.keys()).filter_map(|it| Some((self.pieces[*it].place?, *it)));
        let later = placed.filter(|((_, at), _)| *at > offset);
        let Some(((line, _), next)) = later.min_by_key(|((_, at), _)| *at) else {
            return;
        };
        let mut lines = self.proof_of_copy(copies[&next]);
        let read = self.pieces[left_out].first_read(Isolation::ReadCommitted);
        lines.extend([Some(line), Some(self.sent(left_out).line), read]);
        let (next, left_out, name) = (self.name_of(next), self.name_of(left_out), &self.name);
        self.verdict.report(
            Kind::Lost,
            lines,
            format!("{next} was copied, but not {left_out}, which is before it in {name}"),
        );
    }

    fn proof_of_copy(&self, copy: &Copied) -> Vec<Option<Line>> {
        let source = self.log.writes[copy.source.write as usize].line;
        let commit = self.transactions[copy.transaction].proof_of_commit();
        let lines = [Some(source), Some(copy.line)].into_iter();
        lines.chain(commit.into_iter().flatten()).collect()
    }
}
