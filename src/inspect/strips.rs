//! The committed records at the end of a partition.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::problem::{Checked, Problem};
use super::questions::Question;
use super::replicas::{Joined, Local};
use super::views::Strip;
use super::{Inspector, fates};
use crate::broker::Broker;
use crate::metadata::Topic;
use crate::partition::{RecordsView, ViewRecords};
use crate::types::{Offset, Text, TopicPartition};

pub const RECORDS_MAX: u16 = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct AskStrip {
    pub topic: Text,
    pub partition: i32,
    pub count: u16,
}

impl Question for AskStrip {
    const NAME: &str = "records";
    type Answer = Local<Strip>;

    async fn answer(self, inspector: &Inspector) -> Checked<Local<Strip>> {
        let (topic, index) = (inspector.topic(self.topic.clone()).await?, self.partition);
        let strip = inspector.strip(self.topic, index, self.count.min(RECORDS_MAX));
        let local = Local::of(&topic, index, inspector.peers.node_id, strip).await;
        local.ok_or_else(|| no_partition(&topic, index))
    }
}

fn no_partition(topic: &Topic, index: i32) -> Problem {
    Problem::not_found(format!("{} has no partition {index}", topic.name))
}

impl Inspector {
    /// From the leader, if that can be reached.
    pub async fn records(&self, asked: AskStrip) -> Checked<Strip> {
        let joined = Joined::of(self.ask_all(asked).await.given()?);
        let best = joined.and_then(|it| it.replicas.into_iter().next());
        let strip = best.map_or(Err("no node with a replica can be reached".into()), |it| {
            it.2
        });
        strip.map_err(Problem::unavailable)
    }

    /// The last `count` offsets of a partition.
    pub async fn strip(&self, topic: Text, index: i32, count: u16) -> Checked<Strip> {
        let wanted = ViewRecords::Last(count.into());
        self.read_strip(topic, index, wanted, None).await
    }

    pub async fn strip_of(
        &self,
        topic: Text,
        index: i32,
        offsets: Range<Offset>,
    ) -> Checked<Strip> {
        let wanted = ViewRecords::From(offsets.start);
        (self.read_strip(topic, index, wanted, Some(offsets.end))).await
    }

    async fn read_strip(
        &self,
        topic: Text,
        index: i32,
        wanted: ViewRecords,
        end: Option<Offset>,
    ) -> Checked<Strip> {
        let topic = self.topic(topic).await?;
        let mut view = self.view_records(&topic, index, wanted).await?;
        let high_watermark = view.offsets.end;
        view.offsets.end = end.map_or(high_watermark, |end| end.min(high_watermark));
        Ok(Strip {
            partition: TopicPartition::new(topic.name.clone(), index).to_string(),
            log_start_offset: view.log_start_offset.0,
            last_stable_offset: view.last_stable_offset.0,
            high_watermark: high_watermark.0,
            records: fates::read(|| fates::records(view)).await?,
        })
    }

    pub async fn topic(&self, name: Text) -> Checked<Arc<Topic>> {
        let image = self.remote.run(async |broker| broker.metadata()).await;
        let unknown = || Problem::not_found(format!("there is no topic {name:?}"));
        image.topic(&name).cloned().ok_or_else(unknown)
    }

    pub async fn view_records(
        &self,
        topic: &Topic,
        index: i32,
        wanted: ViewRecords,
    ) -> Checked<RecordsView> {
        let id = topic
            .partition_id(index)
            .ok_or_else(|| no_partition(topic, index))?;
        let view = self
            .remote
            .run(async move |broker| broker.ask_partition(id, wanted).await);
        view.await.map_err(Problem::unavailable)
    }
}
