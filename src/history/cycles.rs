//! Finds transactions that read each other's writes, directly or through others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::names::{Line, Names, TxnNumber};
use super::violation::{Kind, Verdict};

/// Making one cycle short can take a walk over all transactions.
const CYCLES_MAX: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Dependency {
    pub reader: TxnNumber,
    pub writer: TxnNumber,
    /// The send and the read.
    pub lines: [Line; 2],
}

/// Sorted by reader.
struct Graph(Vec<Dependency>);

impl Graph {
    fn reads_of(&self, reader: TxnNumber) -> &[Dependency] {
        let start = self.0.partition_point(|it| it.reader < reader);
        &self.0[start..self.0.partition_point(|it| it.reader <= reader)]
    }

    /// Every cycle has one of these. The search keeps its own stack, since a chain can be long.
    fn back_edges(&self) -> Vec<Dependency> {
        let (mut is_on_path, mut found) = (BTreeMap::new(), Vec::new());
        for root in self.0.iter().map(|it| it.reader) {
            if is_on_path.contains_key(&root) {
                continue;
            }
            is_on_path.insert(root, true);
            let mut path = vec![(root, self.reads_of(root).iter())];
            while let Some((reader, reads)) = path.last_mut() {
                let Some(read) = reads.next() else {
                    is_on_path.insert(*reader, false);
                    path.pop();
                    continue;
                };
                match is_on_path.get(&read.writer) {
                    Some(true) => found.push(*read),
                    Some(false) => {}
                    None => {
                        is_on_path.insert(read.writer, true);
                        path.push((read.writer, self.reads_of(read.writer).iter()));
                    }
                }
            }
        }
        found
    }

    fn shortest_cycle_through(&self, start: TxnNumber) -> Vec<Dependency> {
        let (mut reached_by, mut next) = (BTreeMap::new(), VecDeque::from([start]));
        while let Some(reader) = next.pop_front()
            && !reached_by.contains_key(&start)
        {
            for read in self.reads_of(reader) {
                reached_by.entry(read.writer).or_insert_with(|| {
                    next.push_back(read.writer);
                    *read
                });
            }
        }
        let (mut cycle, mut writer) = (Vec::new(), start);
        while let Some(read) = reached_by.remove(&writer) {
            cycle.push(read);
            writer = read.reader;
        }
        cycle.reverse();
        cycle
    }
}

pub(super) fn check_cycles(mut all: Vec<Dependency>, names: &dyn Names, verdict: &mut Verdict) {
    all.sort_by_key(|it| (it.reader, it.writer));
    all.dedup_by_key(|it| (it.reader, it.writer));
    let (graph, mut reported, mut count) = (Graph(all), BTreeSet::new(), 0);
    for Dependency { reader, writer, .. } in graph.back_edges() {
        if count == CYCLES_MAX || reported.contains(&reader) || reported.contains(&writer) {
            continue;
        }
        let cycle = graph.shortest_cycle_through(writer);
        reported.extend(cycle.iter().map(|it| it.reader));
        count += 1;
        let writers: Vec<_> = cycle
            .iter()
            .map(|it| names.transaction(it.writer))
            .collect();
        let (first, rest) = (
            names.transaction(writer),
            writers.join(", which read from "),
        );
        let lines = cycle.iter().flat_map(|it| it.lines.map(Some));
        verdict.report(Kind::Cycle, lines, format!("{first} read from {rest}"));
    }
}
