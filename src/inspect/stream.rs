//! The timeline as server-sent events.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};

use super::steps::step;
use super::timeline::Timeline;
use crate::types::Text;

/// A stream looks for news by itself, so that the actors never have to wake another thread.
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// Something is sent at least this often, which keeps proxies from closing the connection.
const QUIET_LOOKS_MAX: u32 = 200;

/// A reader that falls behind misses what the timeline has forgotten meanwhile.
pub fn events(
    timeline: Arc<Timeline>,
    id: Option<Text>,
    after: Option<u64>,
) -> impl Stream<Item = Result<Bytes, Infallible>> {
    // A sequence from the future is one from before a restart.
    let newest = timeline.last_sequence();
    let after = after.map_or(newest, |after| if after > newest { 0 } else { after });
    let news = stream::unfold((timeline, id, after), async |(timeline, id, mut after)| {
        let mut text = String::new();
        for _ in 0..QUIET_LOOKS_MAX {
            actix_rt::time::sleep(LOOK_EVERY).await;
            for entry in timeline.after(after, id.as_deref()) {
                after = entry.sequence;
                let data = serde_json::to_string(&step(&entry)).expect("a step is plain data");
                let _ = write!(text, "id: {after}\ndata: {data}\n\n");
            }
            if !text.is_empty() {
                return Some((text, (timeline, id, after)));
            }
        }
        Some((": quiet\n\n".into(), (timeline, id, after)))
    });
    let opening = stream::iter([": open\n\n".to_owned()]);
    opening.chain(news).map(|text| Ok(text.into()))
}
