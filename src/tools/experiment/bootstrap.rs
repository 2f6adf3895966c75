//! Checks that the addresses of one `--bootstrap` or `--against` are of one cluster, since a verdict covers only one.

use std::time::Duration;

use futures_util::future::join_all;

use super::ExperimentError;
use super::output::note;
use crate::network::ClientError;
use crate::protocol::messages::metadata::MetadataResponse;
use crate::security::ClientSecurity;
use crate::tools::client::{Client, Cluster, Target};
use crate::types::{Text, TopicPartition, TxnProtocol};

/// How long a new topic may take to reach the other brokers of its cluster.
const PROPAGATION_LIMIT: Duration = Duration::from_secs(5);

/// Returns the addresses that answer. Another could turn out to be of any cluster, so it is left out.
pub async fn check(
    flag: &'static str,
    addresses: &[String],
    patience: Duration,
    security: &ClientSecurity,
) -> Result<Vec<String>, ExperimentError> {
    let addresses: Vec<_> = addresses.iter().map(|it| it.trim().to_owned()).collect();
    if addresses.len() == 1 {
        return Ok(addresses);
    }
    let only = |address: &str, patience| {
        let cluster = Cluster::new(vec![address.to_owned()], patience);
        (cluster.with_security(security.clone())).client("klamm-experiment", TxnProtocol::V1)
    };
    let describe = async |address: &String| only(address, patience).metadata().await;
    let replies = join_all(addresses.iter().map(describe)).await;
    let (mut answering, mut failures) = (Vec::new(), Vec::new());
    for (address, reply) in addresses.into_iter().zip(replies) {
        match reply {
            Ok(metadata) => answering.push((address, metadata)),
            Err(failure) => failures.push(failure),
        }
    }
    let last_failure = failures.pop_if(|_| answering.is_empty());
    for failure in failures {
        note(&format!("leaving out a bootstrap address: {failure}"));
    }
    last_failure.map_or(Ok(()), Err)?;

    let (first, its_view) = &answering[0];
    for (other, view) in &answering[1..] {
        let (creator, seeker) = (
            only(first, patience),
            only(other, patience.min(PROPAGATION_LIMIT)),
        );
        let is_same = view.cluster_id == its_view.cluster_id
            && (share_a_broker(view, its_view) || share_topics(&creator, &seeker).await?);
        if !is_same {
            return Err(ExperimentError::TwoClusters(
                flag,
                first.clone(),
                other.clone(),
            ));
        }
    }
    Ok(answering.into_iter().map(|(address, _)| address).collect())
}

fn share_a_broker(one: &MetadataResponse, other: &MetadataResponse) -> bool {
    one.brokers.iter().any(|it| other.brokers.contains(it))
}

/// Tells two listeners of one cluster from two clusters that were formatted with one id.
async fn share_topics(creator: &Client, seeker: &Client) -> Result<bool, ClientError> {
    let topic: Text = format!("klamm-experiment-{:08x}-probe", fastrand::u32(..)).into();
    creator.create_topic(&topic, 1).await?;
    let leader = Target::Leader(TopicPartition::new(topic.clone(), 0));
    let found = seeker.discover(&leader).await;
    creator.delete_topics(vec![topic]).await?;
    Ok(found.is_ok())
}
