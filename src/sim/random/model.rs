//! Judges a history. It knows what clients are promised, and nothing of how the broker works.

use std::collections::{BTreeMap, BTreeSet};

use super::history::*;
use crate::types::{Isolation, TxnProtocol};

pub type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($complaint:tt)+) => {
        if !$condition {
            return Err(format!($($complaint)+));
        }
    };
}

pub fn judge(history: &History) -> Verdict {
    let mut model = Model {
        history,
        offsets: BTreeMap::new(),
        records: BTreeMap::new(),
        signs: BTreeMap::new(),
    };
    model.check_producer_ids()?;
    model.check_once_and_in_order()?;
    model.check_requested_outcomes()?;
    for reading in &history.readings {
        model.check_bounds(reading)?;
        model.check_isolation(reading)?;
    }
    (history.lookups.iter()).try_for_each(|lookup| model.check_lookup(lookup))?;
    (history.readings.iter()).try_for_each(|reading| model.check_nothing_is_lost(reading))?;
    (history.scans.iter()).try_for_each(|it| model.check_scan(&history.readings[it.clone()]))
}

struct Model<'a> {
    history: &'a History,
    /// Where each record was acknowledged or seen, and the reverse.
    offsets: BTreeMap<(Log, RecordId), i64>,
    records: BTreeMap<(Log, i64), RecordId>,
    /// The first sign of each transaction's outcome. All others must agree with it.
    signs: BTreeMap<TransactionId, (Outcome, Sign)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Committed,
    Aborted,
}

/// What was noticed, of which record or update, and when.
type Sign = (&'static str, usize, Turn);

impl Model<'_> {
    fn check_producer_ids(&self) -> Verdict {
        let transactions = self.history.transactions.iter();
        let mut taken: BTreeSet<_> = transactions.map(|it| it.producer.id).collect();
        for producer in &self.history.producers {
            require!(taken.insert(producer.id), "{producer} was given out twice");
        }
        Ok(())
    }

    fn check_once_and_in_order(&mut self) -> Verdict {
        let history = self.history;
        for ack in &history.acks {
            self.place(ack.log, ack.record, ack.offset)?;
        }
        for reading in &history.readings {
            for seen in &reading.records {
                let sent = history.records.get(seen.record);
                let is_as_sent = sent.is_some_and(|sent| {
                    (sent.place, sent.content) == (reading.log.0, seen.content)
                        && sent.span.ended.get() >= history.unborn_at[&reading.log.1]
                });
                require!(is_as_sent, "{:?} was never sent {seen:?}", reading.log);
                self.place(reading.log, seen.record, seen.offset)?;
            }
        }
        // A producer numbers its records in the order of their ids.
        let mut latest = BTreeMap::new();
        for (&(log, offset), &id) in &self.records {
            let producer = history.records[id].producer;
            let before = latest.insert((log, producer.id, producer.epoch), id);
            require!(
                before < Some(id) || self.may_forget_producers(log),
                "record {id} is out of order at {offset} of {log:?}"
            );
        }
        Ok(())
    }

    /// As in Kafka, a replica learns of producers from their batches. One that starts after retention
    /// has deleted them all takes a late copy for a new batch.
    fn may_forget_producers(&self, log: Log) -> bool {
        self.history.is_of_cluster && matches!(log.0.0, Topic::Expiring | Topic::Passing)
    }

    fn place(&mut self, log: Log, id: RecordId, offset: i64) -> Verdict {
        let known = *self.offsets.entry((log, id)).or_insert(offset);
        require!(
            known == offset || self.may_forget_producers(log),
            "record {id} is at both {known} and {offset} of {log:?}"
        );
        let known = *self.records.entry((log, offset)).or_insert(id);
        require!(
            known == id,
            "records {known} and {id} are both at {offset} of {log:?}"
        );
        Ok(())
    }

    fn check_requested_outcomes(&mut self) -> Verdict {
        for (id, transaction) in self.history.transactions.iter().enumerate() {
            if transaction.is_commit_acked {
                let sign = ("an acknowledged commit of", id, transaction.commit_asked);
                self.note(id, Outcome::Committed, sign)?;
            } else if transaction.commit_asked == NEVER {
                self.note(id, Outcome::Aborted, ("no request to commit", id, NEVER))?;
            }
        }
        Ok(())
    }

    /// A transaction's records and offsets take effect together, or not at all.
    fn note(&mut self, id: TransactionId, outcome: Outcome, sign: Sign) -> Verdict {
        if self.may_be_ended_by_a_late_request(id) {
            return Ok(());
        }
        let (known, first) = *self.signs.entry(id).or_insert((outcome, sign));
        require!(
            known == outcome,
            "transaction {id} is torn: {known:?} by {first:?}, but {outcome:?} by {sign:?}"
        );
        require!(
            outcome == Outcome::Aborted || self.history.transactions[id].commit_asked <= sign.2,
            "transaction {id} showed while it was open: {sign:?}"
        );
        Ok(())
    }

    /// V1's anomaly, first part: an earlier EndTxn or marker of the same producer and epoch was still about.
    fn may_be_ended_by_a_late_request(&self, id: TransactionId) -> bool {
        let (this, earlier) = (
            &self.history.transactions[id],
            &self.history.transactions[..id],
        );
        let mut earlier = earlier.iter().filter(|it| it.producer == this.producer);
        let is_late = |end: &Span| end.ended.get() > this.began;
        let mut markers = self.history.stray_markers.iter();
        this.protocol == TxnProtocol::V1
            && earlier.any(|it| {
                it.end_request.as_ref().is_some_and(is_late)
                    || markers.any(|it| it.0 == this.producer && it.1 > this.began)
            })
    }

    /// V1's anomaly, second part: a write was still about when its transaction ended, and may
    /// share the outcome of the next. Only the same producer and epoch can commit it.
    fn may_be_in_the_next(&self, id: TransactionId, write: &Span, outcome: Outcome) -> bool {
        let (this, later) = (
            &self.history.transactions[id],
            &self.history.transactions[id + 1..],
        );
        let commits = |it: &Transaction| it.producer == this.producer;
        this.protocol == TxnProtocol::V1
            && (this.end_request.as_ref()).is_some_and(|end| write.ended.get() > end.began)
            && (outcome == Outcome::Aborted || later.iter().any(commits))
    }

    /// The transaction whose outcome the record must share.
    fn binding(&self, log: Log, id: RecordId, outcome: Outcome) -> Option<TransactionId> {
        let record = &self.history.records[id];
        let is_early_ack = |ack: &Ack, transaction: TransactionId| {
            let end = self.history.transactions[transaction].end_request.as_ref();
            (ack.log, ack.record) == (log, id) && end.is_none_or(|end| ack.turn <= end.began)
        };
        record.transaction.filter(|&transaction| {
            !self.may_be_in_the_next(transaction, &record.span, outcome)
                || (self.history.acks.iter()).any(|ack| is_early_ack(ack, transaction))
        })
    }

    fn check_bounds(&self, reading: &Reading) -> Verdict {
        let Reading { log, began, .. } = *reading;
        let history = self.history;
        let acks = (history.acks.iter()).filter(|it| it.log == log && it.turn < began);
        let earlier = (history.readings.iter()).filter(|it| it.log == log && it.ended < began);
        let ends = (acks.map(|it| it.offset + 1)).chain(earlier.map(|it| it.high_watermark));
        let known_end = ends.max().unwrap_or(0);
        require!(
            reading.high_watermark >= known_end || !reading.is_current,
            "the log had reached {known_end}, but has shrunk: {reading:?}"
        );
        let limit = match reading.isolation {
            Isolation::ReadCommitted => reading.last_stable,
            Isolation::ReadUncommitted => reading.high_watermark,
        };
        require!(
            reading.last_stable <= reading.high_watermark
                && (reading.offsets.is_empty() || reading.offsets.end <= limit)
                && reading.records.is_sorted_by(|a, b| a.offset < b.offset),
            "a reply is out of order, or goes too far: {reading:?}"
        );
        let mut trims = history.trims.iter().filter(|it| it.log == log);
        require!(
            trims.all(|it| it.acked >= began || it.offset <= reading.log_start)
                || !reading.is_current,
            "deleted records are back: {reading:?}"
        );
        Ok(())
    }

    fn check_isolation(&mut self, reading: &Reading) -> Verdict {
        if reading.isolation == Isolation::ReadUncommitted {
            return Ok(());
        }
        for seen in &reading.records {
            let (outcome, noticed) = match seen.is_delivered {
                true => (Outcome::Committed, "the delivery of record"),
                false => (Outcome::Aborted, "the hiding of record"),
            };
            if let Some(id) = self.binding(reading.log, seen.record, outcome) {
                self.note(id, outcome, (noticed, seen.record, reading.ended))?;
            }
        }
        Ok(())
    }

    fn check_nothing_is_lost(&mut self, reading: &Reading) -> Verdict {
        let log = reading.log;
        for (&(_, offset), &id) in self.records.range((log, 0)..(log, reading.log_start)) {
            let is_trimmed = |trim: &Trim| trim.log == log && offset < trim.offset;
            let may_be_deleted = match log.0.0 {
                Topic::Kept => false,
                // Its start may pass what compaction has removed, which the check below covers.
                Topic::Compacted | Topic::Passing => true,
                Topic::Expiring => {
                    self.history.records[id].timestamp + RETENTION_MS <= reading.time
                        || self.history.trims.iter().any(is_trimmed)
                }
            };
            require!(may_be_deleted, "record {id} was deleted: {reading:?}");
        }
        let from = match log.0.0 {
            Topic::Compacted if reading.offsets.start <= reading.log_start => 0,
            _ => reading.offsets.start,
        };
        let passed = self.records.range((log, from)..(log, reading.offsets.end));
        let passed = passed.map(|(_, id)| *id);
        let is_missing = |id: &RecordId| reading.records.iter().all(|it| it.record != *id);
        for id in passed.filter(is_missing).collect::<Vec<_>>() {
            let record = &self.history.records[id];
            let compacts = matches!(log.0.0, Topic::Compacted | Topic::Passing);
            if compacts && (record.content.value_bytes.is_none() || self.may_be_replaced(log, id)) {
                continue;
            }
            require!(
                compacts && record.transaction.is_some(),
                "record {id} is lost: {reading:?}"
            );
            if let Some(transaction) = self.binding(log, id, Outcome::Aborted) {
                let sign = ("the removal of record", id, reading.ended);
                self.note(transaction, Outcome::Aborted, sign)?;
            }
        }
        Ok(())
    }

    /// Whether a record with the same key may come later in the log, and may be committed.
    fn may_be_replaced(&self, log: Log, id: RecordId) -> bool {
        let (record, offset) = (&self.history.records[id], self.offsets[&(log, id)]);
        let mut others = self.history.records.iter().enumerate();
        others.any(|(other_id, other)| {
            (other.place, other.content.key) == (record.place, record.content.key)
                && (self.offsets.get(&(log, other_id))).is_none_or(|it| *it > offset)
                && !self.is_known_as(log, other_id, Outcome::Committed, Outcome::Aborted)
        })
    }

    /// Whether the record cannot be `suspected`, because its transaction is known to be `known`.
    fn is_known_as(&self, log: Log, id: RecordId, suspected: Outcome, known: Outcome) -> bool {
        let sign = (self.binding(log, id, suspected)).and_then(|it| self.signs.get(&it));
        sign.is_some_and(|(outcome, _)| *outcome == known)
    }

    /// Compaction may remove a tombstone, but not while it leaves a value that the tombstone hid.
    fn check_scan(&self, scan: &[Reading]) -> Verdict {
        let seen = scan.iter().flat_map(|it| &it.records);
        let last_of_key: BTreeMap<_, _> = (seen.filter(|it| it.is_delivered))
            .map(|it| (it.content.key, it.offset))
            .collect();
        let acks = self.history.acks.iter();
        for ack in acks.filter(|it| it.log == scan[0].log && it.turn < scan[0].began) {
            let record = &self.history.records[ack.record];
            let is_committed = record.transaction.is_none()
                || self.is_known_as(ack.log, ack.record, Outcome::Aborted, Outcome::Committed);
            let last = last_of_key.get(&record.content.key);
            require!(
                !is_committed || last.is_none_or(|last| *last >= ack.offset),
                "{ack:?} is gone, and the older value at {last:?} is back"
            );
        }
        Ok(())
    }

    /// A lookup sees an update that is committed, and that no other had certainly replaced.
    fn check_lookup(&mut self, lookup: &Lookup) -> Verdict {
        let updates = &self.history.updates;
        let mut settled = 0;
        if let Some(index) = lookup.update {
            let seen = updates.get(index);
            let seen = seen.filter(|it| it.register == lookup.register);
            let seen = seen.ok_or_else(|| format!("nobody stored what {lookup:?} saw"))?;
            settled = seen.span.ended.get();
            if let Some(id) = seen.transaction
                && !self.may_be_in_the_next(id, &seen.span, Outcome::Committed)
            {
                self.note(
                    id,
                    Outcome::Committed,
                    ("the sight of update", index, lookup.ended),
                )?;
            }
        }
        for (index, update) in updates.iter().enumerate() {
            let is_newer = update.register == lookup.register && update.span.began > settled;
            if !is_newer || update.acked >= lookup.began || !lookup.is_current {
                continue;
            }
            let Some(id) = update.transaction else {
                return Err(format!("update {index} is lost: {lookup:?}"));
            };
            if lookup.is_stable {
                self.note(
                    id,
                    Outcome::Aborted,
                    ("the absence of update", index, lookup.ended),
                )?;
            }
        }
        Ok(())
    }
}
