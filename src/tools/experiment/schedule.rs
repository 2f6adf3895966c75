//! When each transaction of a stage is due, and when the stage ends.

use std::time::{Duration, Instant};

/// Tokio's timers fire up to this much late, which would count as the broker's latency.
const TIMER_SLACK: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug)]
pub enum Length {
    /// For each producer.
    Transactions(u32),
    Time(Duration),
}

pub struct Schedule {
    started: Instant,
    length: Length,
    producers: u64,
    /// Of all producers together, who take turns.
    per_second: Option<f64>,
}

impl Schedule {
    pub fn start(length: Length, producers: u32, per_second: Option<f64>) -> Self {
        Self {
            started: Instant::now(),
            length,
            producers: producers.into(),
            per_second,
        }
    }

    /// How many transactions become due, if that is known beforehand.
    pub fn count(&self) -> Option<u64> {
        match self.length {
            Length::Transactions(each) => Some(u64::from(each) * self.producers),
            Length::Time(time) => {
                // The product can be a rounding error above a whole number.
                let slots = time.as_secs_f64() * self.per_second? - 1e-6;
                Some((slots.ceil() as u64).max(1))
            }
        }
    }

    /// Waits for a producer's next transaction, and returns when it was due, which may be long ago.
    pub async fn next(&self, producer: u32, turn: u32) -> Option<Instant> {
        let slot = u64::from(turn) * self.producers + u64::from(producer);
        let is_over = matches!(self.length, Length::Time(time) if self.started.elapsed() >= time);
        if is_over && turn > 0 || self.count().is_some_and(|count| slot >= count) {
            return None;
        }
        let Some(per_second) = self.per_second else {
            return Some(Instant::now());
        };
        let due = self.started + Duration::from_secs_f64(slot as f64 / per_second);
        sleep_until(due).await;
        Some(due)
    }

    /// At a fixed rate the last transaction has its whole interval, however soon it ends.
    pub fn elapsed(&self) -> Duration {
        let planned = match (self.length, self.per_second, self.count()) {
            (Length::Time(time), ..) => time,
            (_, Some(rate), Some(count)) => Duration::from_secs_f64(count as f64 / rate),
            _ => Duration::ZERO,
        };
        self.started.elapsed().max(planned)
    }

    /// From 0 to 1, once `ended` transactions have ended.
    pub fn share_done(&self, ended: u64) -> f64 {
        match self.length {
            Length::Time(time) => self.started.elapsed().div_duration_f64(time).min(1.0),
            Length::Transactions(each) => ended as f64 / (u64::from(each) * self.producers) as f64,
        }
    }

    pub fn rate_so_far(&self, ended: u64) -> f64 {
        ended as f64 / self.started.elapsed().as_secs_f64()
    }
}

/// A thread's own sleep is exact to a tenth of a millisecond, and unlike spinning takes no core.
async fn sleep_until(due: Instant) {
    let left = move || due.saturating_duration_since(Instant::now());
    if let Some(coarse) = left().checked_sub(TIMER_SLACK) {
        tokio::time::sleep(coarse).await;
    }
    if !left().is_zero() {
        let _ = tokio::task::spawn_blocking(move || std::thread::sleep(left())).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn producers_take_turns_however_late_they_come() {
        let schedule = Schedule::start(Length::Transactions(2), 2, Some(1000.0));
        for (producer, turn, ms) in [(1, 1, 3), (0, 0, 0), (1, 0, 1), (0, 1, 2)] {
            let due = schedule.next(producer, turn).await.unwrap();
            assert_eq!(due - schedule.started, Duration::from_millis(ms));
            assert!(due <= Instant::now());
        }
        assert_eq!(schedule.next(0, 2).await, None);
    }

    #[test]
    fn a_time_holds_the_transactions_that_are_due_before_its_end() {
        for (ms, rate, count) in [(1100, 100.0, 110), (1001, 10.0, 11), (1, 0.01, 1)] {
            let schedule = Schedule::start(Length::Time(Duration::from_millis(ms)), 3, Some(rate));
            assert_eq!(schedule.count(), Some(count));
        }
    }
}
