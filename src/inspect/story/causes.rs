//! Finds the steps that must come before each step.

use std::collections::HashMap;
use std::hash::Hash;

use super::Seen;

/// Steps are named by their place in the list, in which each life's stand together and in order.
pub struct Causes {
    before: Vec<Vec<usize>>,
    /// For a replayed transition, the step that another node has of it. Otherwise the step itself.
    originals: Vec<usize>,
    /// For the answer to a marker, the leader's own step of it.
    pub markers: HashMap<usize, usize>,
}

impl Causes {
    pub fn among(seen: &[Seen]) -> Self {
        let mut causes = Self {
            before: vec![Vec::new(); seen.len()],
            originals: originals(seen),
            markers: HashMap::new(),
        };
        let successors = causes.follow_each_node(seen);
        causes.follow_markers(seen);
        causes.follow_verifications(seen);
        causes.follow_decisions(seen, &successors);
        causes.follow_epochs(seen);
        causes
    }

    pub fn of(&self, step: usize) -> &[usize] {
        &self.before[step]
    }

    pub fn is_copy(&self, step: usize) -> bool {
        self.originals[step] != step
    }

    fn link(&mut self, cause: usize, effect: usize) {
        self.before[self.originals[effect]].push(self.originals[cause]);
    }

    /// A node's own order, and that of `__transaction_state` up to each takeover. Returns the
    /// transition that follows each in that log.
    fn follow_each_node(&mut self, seen: &[Seen]) -> HashMap<usize, usize> {
        let (mut live, mut replayed) = (HashMap::new(), HashMap::new());
        let mut successors = HashMap::new();
        for (index, it) in seen.iter().enumerate() {
            let key = (it.life, &it.step.transactional_id);
            if it.is("replayed") {
                if let Some(previous) = replayed.insert(key, index) {
                    self.link(previous, index);
                    successors.insert(self.originals[previous], self.originals[index]);
                }
                continue;
            }
            let loaded = it.is("takeover").then(|| replayed.remove(&key)).flatten();
            for cause in live.insert(it.life, index).into_iter().chain(loaded) {
                self.link(cause, index);
            }
        }
        successors
    }

    /// WriteTxnMarkers is sent, then the leader writes or refuses it, then its answer arrives.
    fn follow_markers(&mut self, seen: &[Seen]) {
        let key = |it: &Seen, partition: &str| {
            let marker = (producer_of(it)?, it.number("coordinator_epoch")?);
            let leader = it.number("leader").or(it.step.node.map(i64::from))?;
            Some((marker, partition.to_owned(), leader))
        };
        let is_served = |it: &Seen| it.is("marker") || it.is("refusal");
        let sent = Index::new(seen, self, |it| keys_if(it.is("send-markers"), it, key));
        let served = Index::new(seen, self, |it| keys_if(is_served(it), it, key));
        for (index, it) in seen.iter().enumerate() {
            let Some(key) = it.partition().and_then(|partition| key(it, partition)) else {
                continue;
            };
            if is_served(it) {
                self.link_to(sent.cause_of(it, &key), index);
            } else if it.is("marker-reply") {
                // A reply that never came has no cause on the leader.
                let cause = served.cause_of(it, &key);
                let cause = cause.filter(|cause| seen[*cause].step.error == it.step.error);
                self.markers.extend(cause.map(|cause| (index, cause)));
                self.link_to(cause, index);
            }
        }
    }

    /// A leader's AddPartitionsToTxn is answered once the partition is in the transaction. Under V2
    /// that request is what adds it.
    fn follow_verifications(&mut self, seen: &[Seen]) {
        let key = |it: &Seen, partition: &str| Some((producer_of(it)?, partition.to_owned()));
        let additions =
            |it: &Seen| Vec::from_iter(it.step.added.iter().filter_map(|added| key(it, added)));
        let added = Index::new(seen, self, additions);
        let asks_to_add = |it: &Seen| it.is("verification") && it.step.fields["adds"] == true;
        let asked = Index::new(seen, self, |it| keys_if(asks_to_add(it), it, key));
        for (index, it) in seen.iter().enumerate() {
            let is_verified = it.is("verification-reply") && it.step.error.is_none();
            for key in keys_if(is_verified, it, key) {
                self.link_to(added.cause_of(it, &key), index);
            }
            for key in additions(it) {
                self.link_to(asked.cause_of(it, &key), index);
            }
        }
    }

    /// A marker comes between its Prepare and the Complete after that. The writes below a commit
    /// marker were answered before EndTxn was sent.
    fn follow_decisions(&mut self, seen: &[Seen], successors: &HashMap<usize, usize>) {
        let is_decision = |it: &Seen| {
            it.step
                .state
                .as_ref()
                .is_some_and(|it| it.starts_with("Prepare"))
        };
        let decisions = Index::new(seen, self, |it| {
            Vec::from_iter(producer_of(it).filter(|_| is_decision(it)))
        });
        let place = |it: &Seen| Some((it.number("producer_id")?, it.partition()?.to_owned()));
        let appends = Index::new(seen, self, |it| {
            Vec::from_iter(place(it).filter(|_| it.is("append")))
        });
        let mut markers = Vec::from_iter((0..seen.len()).filter(|it| seen[*it].is("marker")));
        markers.sort_by_key(|it| seen[*it].number("first_offset"));
        let mut firsts = HashMap::new();
        for index in markers {
            let marker = &seen[index];
            let decision = producer_of(marker).and_then(|it| decisions.cause_of(marker, &it));
            let Some((decision, place)) = decision.zip(place(marker)) else {
                continue;
            };
            self.link(decision, index);
            // A new coordinator sends markers again, and nothing waits for those but its own Complete.
            if firsts.insert((decision, place.clone()), index).is_some() {
                continue;
            }
            if let Some(&complete) = successors.get(&decision) {
                self.link(index, complete);
            }
            let is_below =
                |it: &&usize| seen[**it].number("last_offset") < marker.number("first_offset");
            let below = appends.all(&place).iter().filter(is_below);
            let last = below.max_by_key(|it| position_of(&seen[**it]));
            if let (Some(&append), Some("COMMIT")) = (last, marker.step.result.as_deref()) {
                let answer = beside(seen, append, append + 1..seen.len(), |it| {
                    it.is("reply")
                        && seen[append]
                            .step
                            .from
                            .iter()
                            .all(|lane| it.step.from.contains(lane))
                });
                let request = beside(seen, decision, (0..decision).rev(), |it| {
                    it.is("request") && it.step.result.is_some() && !seen[decision].is("replayed")
                });
                if may_precede(&seen[answer], &seen[request]) || seen[request].is("replayed") {
                    self.link(answer, request);
                }
            }
        }
    }

    /// Coordinators follow each other by epoch, and a new leader has what lies below its first write.
    fn follow_epochs(&mut self, seen: &[Seen]) {
        let id =
            |it: &Seen| Vec::from_iter(it.is("takeover").then(|| it.step.transactional_id.clone()));
        for mut takeovers in Index::new(seen, self, id).by_key.into_values() {
            takeovers.sort_by_key(|it| seen[*it].number("coordinator_epoch"));
            takeovers.windows(2).for_each(|it| self.link(it[0], it[1]));
        }
        let is_write = |it: &Seen| it.is("append") || it.is("marker");
        let partition = |it: &Seen| keys_if(is_write(it), it, |_, name| Some(name.to_owned()));
        for mut writes in Index::new(seen, self, partition).by_key.into_values() {
            writes.sort_by_key(|it| position_of(&seen[*it]));
            for (place, &write) in writes.iter().enumerate().skip(1) {
                let (epoch, offset) = position_of(&seen[write]);
                if position_of(&seen[writes[place - 1]]).0 == epoch {
                    continue;
                }
                let kept = writes[..place]
                    .iter()
                    .rfind(|it| seen[**it].number("last_offset") < offset);
                self.link_to(
                    kept.copied()
                        .filter(|it| may_precede(&seen[*it], &seen[write])),
                    write,
                );
            }
        }
    }

    fn link_to(&mut self, cause: Option<usize>, effect: usize) {
        cause.into_iter().for_each(|cause| self.link(cause, effect));
    }
}

/// A transition is known by its record, and by how many like it came before.
fn originals(seen: &[Seen]) -> Vec<usize> {
    let (mut originals, mut firsts) = (Vec::from_iter(0..seen.len()), HashMap::new());
    for kind in ["transition", "replayed"] {
        let (mut counts, mut loads) = (HashMap::new(), HashMap::new());
        for (index, it) in seen.iter().enumerate() {
            let id = &it.step.transactional_id;
            let load = loads.entry((it.life, id)).or_insert(0);
            *load += usize::from(it.is("takeover"));
            if it.is(kind) {
                let record = (id, it.number("updated_ms"), &it.step.state, producer_of(it));
                let count = counts.entry((it.life, *load, record)).or_insert(0);
                *count += 1;
                let first = *firsts.entry((record, *count)).or_insert(index);
                originals[index] = if kind == "replayed" { first } else { index };
            }
        }
    }
    originals
}

/// The steps that may be the cause of others, by what they have in common with those.
struct Index<'a, K> {
    seen: &'a [Seen],
    by_key: HashMap<K, Vec<usize>>,
}

impl<'a, K: Eq + Hash> Index<'a, K> {
    fn new(seen: &'a [Seen], causes: &Causes, keys_of: impl Fn(&Seen) -> Vec<K>) -> Self {
        let mut by_key = HashMap::<K, Vec<usize>>::new();
        for (index, it) in seen.iter().enumerate().filter(|it| !causes.is_copy(it.0)) {
            (keys_of(it).into_iter()).for_each(|key| by_key.entry(key).or_default().push(index));
        }
        Self { seen, by_key }
    }

    fn all(&self, key: &K) -> &[usize] {
        self.by_key.get(key).map_or(&[], Vec::as_slice)
    }

    /// A retry, or under V1 the next transaction, has the same key, and the true cause may be
    /// forgotten. So it is the nearest of those that the clocks do not rule out.
    fn cause_of(&self, effect: &Seen, key: &K) -> Option<usize> {
        match self.all(key) {
            &[only] if self.seen[only].is("replayed") || effect.is("replayed") => Some(only),
            all => (all.iter().copied())
                .filter(|it| may_precede(&self.seen[*it], effect))
                .min_by_key(|it| self.seen[*it].at_us.abs_diff(effect.at_us)),
        }
    }
}

fn keys_if<K>(is_wanted: bool, it: &Seen, key: impl Fn(&Seen, &str) -> Option<K>) -> Vec<K> {
    let partitions = it.partitions().filter(|_| is_wanted);
    partitions
        .filter_map(|partition| key(it, partition))
        .collect()
}

fn may_precede(cause: &Seen, effect: &Seen) -> bool {
    let doubt_us = match cause.life == effect.life {
        true => 0,
        false => cause.error_us.saturating_add(effect.error_us),
    };
    cause.at_us.saturating_sub(effect.at_us) <= doubt_us
}

/// The first wanted step that the same life has of the same id, or else `step` itself.
fn beside(
    seen: &[Seen],
    step: usize,
    places: impl Iterator<Item = usize>,
    is_wanted: impl Fn(&Seen) -> bool,
) -> usize {
    let (life, id) = (seen[step].life, &seen[step].step.transactional_id);
    let mut own = places.take_while(|it| seen[*it].life == life);
    let found = own.find(|it| seen[*it].step.transactional_id == *id && is_wanted(&seen[*it]));
    found.unwrap_or(step)
}

fn producer_of(it: &Seen) -> Option<(i64, i64)> {
    it.number("producer_id").zip(it.number("producer_epoch"))
}

fn position_of(write: &Seen) -> (Option<i64>, Option<i64>) {
    (write.number("leader_epoch"), write.number("first_offset"))
}
