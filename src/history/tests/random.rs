//! Random histories of a broker that keeps every rule, and the same with one read taken away.

use super::*;

const PARTITIONS: usize = 3;

/// A record's value and its transaction. `None` is a marker.
type Entry = Option<(usize, usize)>;

#[derive(Default)]
struct Model {
    events: Vec<String>,
    logs: [Vec<Entry>; PARTITIONS],
    /// Whether each transaction has committed, once it has ended.
    fates: Vec<Option<bool>>,
    open: [Option<usize>; 3],
    positions: [[usize; PARTITIONS]; 2],
}

impl Model {
    fn send(&mut self, producer: usize, rng: &mut fastrand::Rng) {
        let transaction = *self.open[producer].get_or_insert_with(|| {
            self.fates.push(None);
            self.fates.len() - 1
        });
        let (value, partition) = (self.events.len(), rng.usize(..PARTITIONS));
        (self.events).push(format!(
            "send p{producer} a{partition} v{value} {transaction}"
        ));
        let offset = self.logs[partition].len();
        match rng.u8(..10) {
            0 => return,
            1 => return self.events.push(format!("refused v{value}")),
            2 => {}
            3 => self.events.push(format!("ack v{value}")),
            _ => self.events.push(format!("ack v{value} {offset}")),
        }
        self.logs[partition].push(Some((value, transaction)));
    }

    fn end(&mut self, producer: usize, rng: &mut fastrand::Rng) {
        let Some(transaction) = self.open[producer].take() else {
            return;
        };
        let (events, is_committed): (&[&str], _) = match rng.u8(..8) {
            0 => (&[], false),
            1 => (&["aborted"], false),
            2 => (&["commit", "aborted"], false),
            3 => (&["commit"], rng.bool()),
            _ => (&["commit", "committed"], true),
        };
        (self.events).extend(events.iter().map(|it| format!("{it} {transaction}")));
        self.fates[transaction] = Some(is_committed);
        self.logs.iter_mut().for_each(|log| log.push(None));
    }

    /// Reader 0 is `c`, and 1 is `u`.
    fn read(&mut self, reader: usize, partition: usize) {
        let (position, name) = (&mut self.positions[reader][partition], ["c", "u"][reader]);
        while let Some(entry) = self.logs[partition].get(*position) {
            match entry.map(|(value, it)| (value, self.fates[it])) {
                Some((_, None)) if reader == 0 => return,
                Some((value, fate)) if reader == 1 || fate == Some(true) => {
                    (self.events).push(format!("read {name} a{partition} {position} v{value}"));
                }
                _ => {}
            }
            *position += 1;
        }
    }

    fn seek(&mut self, reader: usize, partition: usize, offset: usize) {
        self.positions[reader][partition] = offset;
        (self.events).push(format!("seek {} a{partition} {offset}", ["c", "u"][reader]));
    }

    fn run(rng: &mut fastrand::Rng) -> Vec<String> {
        let mut model = Self::default();
        for _ in 0..80 {
            let (reader, partition) = (rng.usize(..2), rng.usize(..PARTITIONS));
            match rng.u8(..10) {
                0..5 => model.send(rng.usize(..3), rng),
                5..7 => model.end(rng.usize(..3), rng),
                7 => model.seek(reader, partition, rng.usize(..=model.logs[partition].len())),
                _ => model.read(reader, partition),
            }
        }
        (0..3).for_each(|producer| model.end(producer, rng));
        for (reader, name) in ["c", "u"].into_iter().enumerate() {
            for partition in 0..PARTITIONS {
                let end = model.logs[partition].len();
                model.seek(reader, partition, 0);
                model.read(reader, partition);
                (model.events).push(format!("end {name} a{partition} {end} {end}"));
            }
        }
        model.events
    }
}

#[test]
fn a_faithful_broker_is_never_blamed() {
    for seed in 0..200 {
        let history = Model::run(&mut fastrand::Rng::with_seed(seed)).join("\n");
        assert_eq!(judge(&history).violations, [], "seed {seed}:\n{history}");
    }
}

#[test]
fn a_committed_record_that_the_last_reading_lacks_is_always_found() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let history = Model::run(&mut rng);
        let mut events: Vec<_> = history.iter().map(String::as_str).collect();
        let has = |event: String| history.contains(&event);
        let is_promised = |read: &str| {
            let value = read.rsplit(' ').next().unwrap();
            let send = events[value[1..].parse::<usize>().unwrap()];
            has(format!("committed {}", send.rsplit(' ').next().unwrap()))
        };
        let last_reading = events.iter().rposition(|it| *it == "seek c a0 0").unwrap();
        let reads = (last_reading..events.len())
            .filter(|it| events[*it].starts_with("read c") && is_promised(events[*it]));
        let reads: Vec<_> = reads.collect();
        events.remove(rng.choice(reads).unwrap());
        let verdict = check_lines(&file(&events)).unwrap();
        assert!(
            matches!(
                kinds(&verdict)[..],
                [Kind::Lost | Kind::Torn | Kind::Skipped]
            ),
            "seed {seed}: {verdict:?}"
        );
        assert_lines_suffice(&events, &verdict);
    }
}
