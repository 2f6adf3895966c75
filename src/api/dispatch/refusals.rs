//! Logs what an admin request was refused, and why. It reads the reply, so no handler can forget to.

use serde_json::{Map, Value};

use crate::api::{Api, Context};
use crate::protocol::{Wire, summary};
use crate::types::ApiKey;

/// For one request.
const LINES_MAX: usize = 10;
/// The fields by which a reply says what a part of it is about. The first that is set counts.
const NAMES: [&str; 10] = [
    "name",
    "topic",
    "topic_name",
    "topic_id",
    "resource_name",
    "group_id",
    "transactional_id",
    "user",
    "log_dir",
    "member_id",
];
const PARTITIONS: [&str; 3] = ["partition_index", "partition_id", "partition"];

/// Errors are routine for the APIs of producers and consumers, whose actors log those that are not.
fn is_admin(key: ApiKey) -> bool {
    use ApiKey::*;
    matches!(
        key,
        AlterClientQuotas
            | AlterConfigs
            | AlterPartitionReassignments
            | AlterShareGroupOffsets
            | AlterUserScramCredentials
            | ConsumerGroupDescribe
            | CreateAcls
            | CreatePartitions
            | CreateTopics
            | DeleteAcls
            | DeleteGroups
            | DeleteRecords
            | DeleteShareGroupOffsets
            | DeleteTopics
            | DescribeAcls
            | DescribeClientQuotas
            | DescribeCluster
            | DescribeConfigs
            | DescribeGroups
            | DescribeLogDirs
            | DescribeProducers
            | DescribeQuorum
            | DescribeShareGroupOffsets
            | DescribeTopicPartitions
            | DescribeTransactions
            | DescribeUserScramCredentials
            | ElectLeaders
            | IncrementalAlterConfigs
            | ListConfigResources
            | ListGroups
            | ListPartitionReassignments
            | ListTransactions
            | OffsetDelete
            | ShareGroupDescribe
            | StreamsGroupDescribe
            | UnregisterBroker
            | UpdateFeatures
            | WriteTxnMarkers
    )
}

pub fn log_admin_refusal<R: Api>(response: &R::Response, context: &Context) {
    if is_admin(R::KEY) && response.any_error().is_some() {
        // The newest version has room for a reason even where the client's has none.
        log(R::KEY, &summary(response, *R::VERSIONS.end()), context);
    }
}

struct Refusal<'a> {
    resource: Option<String>,
    error: &'a str,
    cause: Option<&'a str>,
}

#[cold]
fn log(key: ApiKey, response: &Value, context: &Context) {
    let mut refusals = Vec::new();
    collect(response, None, &mut refusals);
    let left_out = refusals.len().saturating_sub(LINES_MAX);
    for (count, refusal) in (1..=LINES_MAX).zip(refusals) {
        let of = refusal.resource.as_ref().map(|it| format!(" of {it:?}"));
        let because = refusal.cause.map(|it| format!(": {it}"));
        let more = (count == LINES_MAX && left_out > 0)
            .then(|| format!(" (and {left_out} more refusals in this request)"));
        tracing::info!(
            actor = "connection",
            event = "admin.refused",
            request = key.name(),
            client_id = &*context.client.id,
            principal = context.principal.as_str(),
            resource = refusal.resource,
            error = refusal.error,
            cause = refusal.cause,
            "refused {key}{} from client {} with {}{}{}",
            of.unwrap_or_default(),
            context.client.id,
            refusal.error,
            because.unwrap_or_default(),
            more.unwrap_or_default(),
        );
    }
}

fn collect<'a>(part: &'a Value, within: Option<&str>, refusals: &mut Vec<Refusal<'a>>) {
    match part {
        Value::Array(items) => items.iter().for_each(|it| collect(it, within, refusals)),
        Value::Object(fields) => {
            let resource = resource_of(fields, within);
            match part["error_code"].as_str().filter(|it| *it != "NONE") {
                Some(error) => refusals.push(Refusal {
                    resource,
                    error,
                    cause: part["error_message"].as_str().filter(|it| !it.is_empty()),
                }),
                None => (fields.values()).for_each(|it| collect(it, resource.as_deref(), refusals)),
            }
        }
        _ => {}
    }
}

fn resource_of(fields: &Map<String, Value>, within: Option<&str>) -> Option<String> {
    let mut names = NAMES.iter().filter_map(|it| fields.get(*it)?.as_str());
    let name = names.find(|it| !it.is_empty()).or(within)?;
    Some(match PARTITIONS.iter().find_map(|it| fields.get(*it)) {
        Some(partition) => format!("{name}-{partition}"),
        None => name.to_owned(),
    })
}
