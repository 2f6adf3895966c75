//! Calls the HTTP listener of another node, and keeps track of its clock.

use std::io::BufReader;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::Shared;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout_at};
use ureq::http::StatusCode;

use super::timelines::clock_us;

/// An answer may take long, so a node counts as silent only when `/health` takes this long.
const SILENCE: Duration = Duration::from_millis(1500);
const PROBE_EVERY: Duration = Duration::from_millis(300);
const PROBE_LIMIT: Duration = Duration::from_secs(10);
const CALL_LIMIT: Duration = Duration::from_secs(30);
/// Below the five seconds after which the other side closes an idle connection.
const IDLE_MAX: Duration = Duration::from_secs(2);
const ANSWER_MAX_BYTES: u64 = 256 << 20;
/// Two quartz clocks part by less than one in this many.
const DRIFT: i64 = 10_000;

pub struct Peer {
    address: String,
    authorization: Option<String>,
    agent: ureq::Agent,
    /// The one that is under way, with when it began. It lets later calls know of a silence at once.
    probe: Mutex<Option<(Instant, Shared<oneshot::Receiver<()>>)>>,
    clock: Mutex<ClockOffset>,
}

impl Peer {
    /// The token goes to the listed address alone: not through a proxy, and not after a redirect.
    pub fn new(address: &str, token: Option<&str>) -> Arc<Self> {
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .max_idle_age(IDLE_MAX)
            .timeout_global(Some(CALL_LIMIT));
        Arc::new(Self {
            address: address.into(),
            authorization: token.map(|it| format!("Bearer {it}")),
            agent: config.build().into(),
            probe: Mutex::default(),
            clock: Mutex::default(),
        })
    }

    /// `clock_in` finds what the node's clock read while it made the answer. The error is a cause.
    pub async fn post<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        path: String,
        body: String,
        clock_in: fn(&T) -> i64,
    ) -> Result<T, String> {
        let peer = self.clone();
        let call = move || {
            let sent_us = clock_us(Instant::now());
            let answer = peer.post_and_wait(&path, body)?;
            (peer.clock.lock()).observe(sent_us, clock_in(&answer), clock_us(Instant::now()));
            Ok(answer)
        };
        let outcome = tokio::select! {
            biased;
            () = self.silence() => Err("it does not answer".into()),
            answer = async { on_thread(call).await } => {
                answer.unwrap_or_else(|_| Err("there is no thread to ask it on".into()))
            }
        };
        outcome.map_err(|cause: String| format!("{cause} ({})", self.address))
    }

    fn post_and_wait<T: DeserializeOwned>(&self, path: &str, body: String) -> Result<T, String> {
        let mut request = self.agent.post(format!("http://{}{path}", self.address));
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let response = request.content_type("application/json").send(body);
        let response = response.map_err(|error| match error {
            ureq::Error::Io(error) => error.kind().to_string(),
            error => error.to_string(),
        })?;
        let status = response.status();
        let body = response
            .into_body()
            .into_with_config()
            .limit(ANSWER_MAX_BYTES);
        let body = BufReader::new(body.reader());
        match status {
            StatusCode::OK => serde_json::from_reader(body)
                .map_err(|it| format!("its answer cannot be read: {it}")),
            StatusCode::UNAUTHORIZED => Err("it has another klamm.http.token".into()),
            _ => {
                let refusal: Value = serde_json::from_reader(body).unwrap_or_default();
                Err(refusal["error"]
                    .as_str()
                    .map_or(format!("it answers {status}"), Into::into))
            }
        }
    }

    /// Ends once the node is found to be silent.
    async fn silence(self: &Arc<Self>) {
        if self.probe.lock().is_none() {
            sleep(PROBE_EVERY).await;
        }
        loop {
            let (began, probe) = self.probe();
            if began.elapsed() >= SILENCE
                || timeout_at((began + SILENCE).into(), probe).await.is_err()
            {
                return;
            }
            sleep(PROBE_EVERY).await;
        }
    }

    fn probe(self: &Arc<Self>) -> (Instant, Shared<oneshot::Receiver<()>>) {
        struct Ends(Arc<Peer>);
        impl Drop for Ends {
            fn drop(&mut self) {
                *self.0.probe.lock() = None;
            }
        }
        let mut slot = self.probe.lock();
        if let Some(probe) = &*slot {
            return probe.clone();
        }
        let (sender, done) = oneshot::channel();
        let probe = slot.insert((Instant::now(), done.shared())).clone();
        drop(slot);
        let ends = Ends(self.clone());
        drop(on_thread(move || {
            let request = ends
                .0
                .agent
                .get(format!("http://{}/health", ends.0.address));
            drop(
                request
                    .config()
                    .timeout_global(Some(PROBE_LIMIT))
                    .build()
                    .call(),
            );
            drop((ends, sender));
        }));
        probe
    }

    /// What to add to a time of that node to get one of this process, and how far that may be off.
    pub fn clock_offset_us(&self) -> (i64, i64) {
        let ClockOffset {
            low,
            estimate,
            high,
            ..
        } = *self.clock.lock();
        (
            estimate,
            estimate
                .saturating_sub(low)
                .max(high.saturating_sub(estimate)),
        )
    }
}

/// The listener's few threads for blocking work would all come to wait for one silent node.
fn on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
    let (sender, output) = oneshot::channel();
    let thread = std::thread::Builder::new().name("klamm-peer".into());
    drop(thread.spawn(|| drop(sender.send(work()))));
    output
}

/// The bounds that all exchanges so far leave for the difference between two clocks.
#[derive(Clone, Copy, Default)]
struct ClockOffset {
    low: i64,
    /// It moves only when it must, so that steps which are close in time keep their order.
    estimate: i64,
    high: i64,
    observed_us: Option<i64>,
}

impl ClockOffset {
    fn observe(&mut self, sent_us: i64, theirs_us: i64, received_us: i64) {
        let (low, high) = (
            sent_us.saturating_sub(theirs_us),
            received_us.saturating_sub(theirs_us),
        );
        let narrowed = self.observed_us.map(|it| {
            let drift_us = (received_us - it).abs() / DRIFT + 1;
            (
                low.max(self.low.saturating_sub(drift_us)),
                high.min(self.high.saturating_add(drift_us)),
            )
        });
        // Bounds that do not fit are those of a process that has been replaced.
        let narrowed = narrowed.filter(|(low, high)| low <= high);
        (self.low, self.high) = narrowed.unwrap_or((low, high));
        if narrowed.is_none() || !(self.low..=self.high).contains(&self.estimate) {
            self.estimate = self.low.midpoint(self.high);
        }
        self.observed_us = Some(received_us);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quickest_exchange_decides_the_clock_until_the_node_restarts() {
        let mut offset = ClockOffset::default();
        offset.observe(10_000, 5_100, 14_000);
        assert_eq!(
            (offset.low, offset.estimate, offset.high),
            (4_900, 6_900, 8_900)
        );
        offset.observe(15_000, 10_100, 15_200);
        offset.observe(16_000, 11_900, 19_000);
        assert_eq!(
            (offset.low, offset.estimate, offset.high),
            (4_899, 5_000, 5_101)
        );
        offset.observe(90_000, 100, 90_200);
        assert_eq!(offset.estimate, 90_000);
    }
}
