//! Asks the active controller who the voters are, for the web page.

use super::calls::{call_controller, member};
use crate::broker::node::Broker;
use crate::protocol::messages::describe_quorum::{
    DescribeQuorumRequest, PartitionData, PartitionDataResult, TopicData,
};
use crate::types::internal;

/// `None` unless an active controller answers within `limit_ms`.
pub async fn describe_quorum(broker: &impl Broker, limit_ms: i64) -> Option<PartitionDataResult> {
    let request = DescribeQuorumRequest {
        topics: vec![TopicData {
            topic_name: internal::METADATA.into(),
            partitions: vec![PartitionData { partition_index: 0 }],
        }],
    };
    let sent = async {
        let mut connection = member(broker).forwarding.lock().await;
        call_controller(broker, &mut connection, &request, 0..=2, |it| it.error_code).await
    };
    let mut response = broker.within(limit_ms, sent).await?;
    let quorum = response.topics.pop()?.partitions.pop()?;
    (!quorum.error_code.is_error()).then_some(quorum)
}
