//! Pauses, crashes and restarts.

use std::time::Instant;

use super::commands::usage;
use super::{LOOK_EVERY, Session};
use crate::faults::Point;
use crate::inspect::views::Pause;
use crate::tools::client::Failure;
use crate::tools::shell::lab::{Lab, points};
use crate::types::Text;

/// For `crash`, in the words of the scenario that does the same.
const BETWEEN_MARKERS: &str = "between-markers";

fn point_named(word: &str) -> Option<Point> {
    let word = word.to_ascii_lowercase().replace('_', "-");
    points().find(|it| it.name() == word || *it == Point::AfterMarker && word == BETWEEN_MARKERS)
}

fn whose(id: Option<&str>) -> String {
    id.map_or("the next commit or abort".into(), |id| {
        format!("the next commit or abort of {id}")
    })
}

pub fn tell_pause(it: &Pause) -> String {
    let subject = it.transactional_id.as_deref().unwrap_or("a request");
    let of = it
        .partition
        .as_ref()
        .or(it.api.as_ref())
        .map(|it| format!(" of {it}"));
    format!(
        "{subject} is paused at {}{}; `step` or `resume` goes on",
        it.point,
        of.unwrap_or_default()
    )
}

impl Session {
    pub(super) fn lab(&mut self) -> Result<&mut Lab, Failure> {
        let cure =
            "this needs Klamm: leave out --bootstrap, or add --http with its klamm.http.listener";
        self.lab.as_mut().ok_or_else(|| Failure::Usage(cure.into()))
    }

    fn id_of(&mut self, producer: Option<&str>) -> Result<Option<Text>, Failure> {
        producer
            .map(|name| Ok(self.producer(name)?.transactional_id.clone()))
            .transpose()
    }

    /// A producer's transactional id and a point, from words in any order.
    fn place(&mut self, words: &[String]) -> Result<(Option<Text>, Option<Point>), Failure> {
        let (mut id, mut point) = (None, None);
        for word in words {
            match (self.producers.get(word), point_named(word)) {
                (Some(producer), _) if id.is_none() => id = Some(producer.transactional_id.clone()),
                (_, Some(named)) if point.is_none() => point = Some(named),
                (None, None) => {
                    let points = Vec::from_iter(points().map(Point::name)).join(", ");
                    return usage(format!(
                        "{word:?} is neither a producer nor one of {points}"
                    ));
                }
                _ => return usage("give at most one producer and one point"),
            }
        }
        Ok((id, point))
    }

    pub(super) fn pause(&mut self, words: &[String]) -> Result<String, Failure> {
        let (id, point) = self.place(words)?;
        let (lab, id) = (self.lab()?, id.as_deref());
        match point {
            Some(point) => {
                lab.add(point.name(), "pause", id.map(|id| ("transactional-id", id)))?;
            }
            None => lab.add_stops(id)?,
        }
        Ok(format!(
            "{} will pause at {}",
            whose(id),
            point.map_or("each point", Point::name)
        ))
    }

    pub(super) fn step_on(&mut self, producer: Option<&str>) -> Result<(), Failure> {
        let id = self.id_of(producer)?;
        let lab = self.lab()?;
        let mut pauses = lab.pauses().unwrap_or_default();
        pauses.retain(|it| id.is_none() || it.transactional_id.as_deref() == id.as_deref());
        let pause = match &pauses[..] {
            [] => return usage("nothing is paused; `pause` comes before a commit or an abort"),
            [_, _, ..] if id.is_none() => return usage("several are paused; name a producer"),
            [pause, ..] => pause,
        };
        if pause.api.is_none() {
            lab.add_stops(pause.transactional_id.as_deref())?;
        }
        lab.release(pause)
    }

    pub(super) fn resume(&mut self, producer: Option<&str>) -> Result<Option<String>, Failure> {
        let id = self.id_of(producer)?;
        self.lab()?.resume(id.as_deref())?;
        Ok(self
            .pauses
            .is_empty()
            .then(|| "nothing was paused, and nothing will be".into()))
    }

    pub(super) async fn crash(&mut self, words: &[String]) -> Result<Option<String>, Failure> {
        if let [name] = words {
            if let Some(consumer) = self.consumers.get_mut(name) {
                consumer.positions = None;
                return Ok(Some(format!(
                    "{name} has crashed, and forgotten where it stood"
                )));
            }
            if let Some(old) = self.producers.get(name) {
                let (id, options) = (old.transactional_id.clone(), old.options.clone());
                self.add_producer(name, &id, options)?;
                return Ok(Some(format!(
                    "{name} has crashed; what it left open stays so until its timeout or `init {name}`"
                )));
            }
        }
        let (id, point) = self.place(words)?;
        let Some(point) = point else {
            if self.is_cluster() {
                return usage("in a cluster, give a point, or name a node as in `node kill 2`");
            }
            self.capture_before_crash();
            self.lab()?.crash()?;
            // This is the request at which another's broker goes.
            let _ = self.client.sibling().metadata().await;
            return Ok(None);
        };
        let id = id.as_deref();
        self.lab()?
            .add(point.name(), "crash", id.map(|id| ("transactional-id", id)))?;
        Ok(Some(format!(
            "{} will crash at {} of {}",
            if self.is_cluster() {
                "the coordinator's node"
            } else {
                "the broker"
            },
            point.name(),
            whose(id)
        )))
    }

    pub(super) fn capture_before_crash(&mut self) {
        // If it fails, the broker is gone already.
        let _ = self
            .lab
            .as_ref()
            .map(|lab| lab.capture(&mut self.recording));
    }

    pub(super) async fn restart(&mut self) -> Result<String, Failure> {
        let patience = self.client.cluster().patience;
        let is_own = self.lab()?.is_own();
        if !self.is_down && !is_own {
            return usage("the broker is running, and is not the shell's own to stop");
        }
        if !self.is_down {
            self.capture_before_crash();
            self.lab
                .iter_mut()
                .for_each(|lab| lab.note_crash(&mut self.recording));
            self.pauses.clear();
        }
        self.lab()?.restart()?;
        let started = Instant::now();
        while self.lab()?.pauses().is_none() {
            if started.elapsed() > patience {
                return usage(
                    "the broker is still down; it is not the shell's own, so start it yourself",
                );
            }
            tokio::time::sleep(10 * LOOK_EVERY).await;
        }
        self.is_down = false;
        Ok("the broker is up again".into())
    }

    pub(super) fn add_fault(
        &mut self,
        point: &str,
        action: &str,
        options: &[String],
    ) -> Result<String, Failure> {
        let pairs: Option<Vec<_>> = options.iter().map(|it| it.split_once('=')).collect();
        let Some(pairs) = pairs else {
            return usage("write a rule's options as KEY=VALUE, such as api=Produce");
        };
        if point.ends_with("-request") && !pairs.iter().any(|(key, _)| *key == "api") {
            return usage("add api=NAME, or the rule would catch the shell's own questions");
        }
        let added = self.lab()?.add(point, action, pairs)?;
        Ok(format!("added rule {}: {}", added.id, added.rule))
    }

    /// Takes what is paused now, or `None` if the broker is down, and tells what is new in that.
    pub(super) fn note_pauses(&mut self, pauses: Option<Vec<Pause>>) -> Vec<String> {
        let Some(lab) = &mut self.lab else {
            return Vec::new();
        };
        let was_down = std::mem::replace(&mut self.is_down, pauses.is_none());
        let before = std::mem::replace(&mut self.pauses, pauses.unwrap_or_default());
        if self.is_down && !was_down && lab.is_cluster() {
            return vec!["no node is running; `restart` or `node thaw NODE` comes next".into()];
        }
        if self.is_down && !was_down {
            lab.note_crash(&mut self.recording);
            return vec![match lab.is_own() {
                true => "the broker has crashed; `restart` starts it again".into(),
                false => "the broker is gone; start it again, and `restart` waits for it".into(),
            }];
        }
        let is_paused =
            |id: &Option<String>| self.pauses.iter().any(|it| it.transactional_id == *id);
        for ended in before.iter().filter(|it| !is_paused(&it.transactional_id)) {
            // A stop that stays only pauses the next transaction, which the shell then tells.
            let _ = lab.remove_stops(ended.transactional_id.as_deref());
            let _ = self.pauses.is_empty().then(|| lab.remove_stops(None));
        }
        let known = Vec::from_iter(before.iter().map(tell_pause));
        self.pauses
            .iter()
            .map(tell_pause)
            .filter(|it| !known.contains(it))
            .collect()
    }
}
