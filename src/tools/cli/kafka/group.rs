//! `klamm group`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::json;

use super::output::{for_each, show};
use crate::protocol::messages::consumer_group_describe::ConsumerGroupDescribeRequest;
use crate::protocol::messages::delete_groups::DeleteGroupsRequest;
use crate::protocol::messages::describe_groups::DescribeGroupsRequest;
use crate::protocol::messages::list_groups::ListGroupsRequest;
use crate::tools::cli::inspect::print::{self, or_dash, table};
use crate::tools::client::{Client, Failure, LATEST, Target, assigned_partitions};
use crate::types::{ErrorCode, Isolation, Offset, Text, TopicPartition};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists the groups of all brokers
    #[command(alias = "ls")]
    List,
    /// Shows a group's members, its committed offsets and its lag
    Describe { group: Text },
    /// Deletes groups that have no members, with their offsets
    Delete {
        #[arg(required = true, value_name = "GROUP")]
        groups: Vec<Text>,
    },
}

#[derive(Serialize)]
struct Listed {
    group: Text,
    state: Text,
    #[serde(rename = "type")]
    kind: Text,
    coordinator: i32,
}

#[derive(Serialize)]
struct Group {
    group: Text,
    state: Text,
    assignor: Text,
    members: Vec<Member>,
    lag: i64,
    partitions: Vec<Progress>,
}

#[derive(Serialize)]
struct Member {
    member_id: Text,
    client_id: Text,
    host: Text,
    #[serde(skip)]
    partitions: Vec<TopicPartition>,
}

#[derive(Serialize)]
struct Progress {
    topic: Text,
    partition: i32,
    committed_offset: Option<Offset>,
    high_watermark: Option<Offset>,
    lag: Option<i64>,
    member_id: Option<Text>,
}

pub async fn run(command: Command, client: &Client, json: bool) -> Result<(), Failure> {
    match command {
        Command::List => {
            let all = list(client).await?;
            let row = |it: &Listed| {
                let texts = [&it.group, &it.state, &it.kind].map(text_or_dash);
                texts
                    .into_iter()
                    .chain([it.coordinator.to_string()])
                    .collect()
            };
            show(
                json,
                &all,
                table("GROUP|STATE|TYPE|COORDINATOR", all.iter().map(row)),
            );
        }
        Command::Describe { group } => {
            let mut group = describe(client, group).await?;
            group.partitions = progress(client, &group).await?;
            group.lag = group.partitions.iter().filter_map(|it| it.lag).sum();
            show(json, &group, portrait(&group));
        }
        Command::Delete { groups } => {
            let delete = async |group: &Text| {
                let request = DeleteGroupsRequest {
                    groups_names: vec![group.clone()],
                };
                let coordinator = Target::GroupCoordinator(group.clone());
                for it in client.ask(&coordinator, &request).await?.results {
                    check("delete", group, it.error_code)?;
                }
                Ok((json!({ "group": group }), format!("deleted {group}")))
            };
            for_each(&groups, json, delete).await?;
        }
    }
    Ok(())
}

fn text_or_dash(text: &Text) -> String {
    or_dash(Some(text).filter(|it| !it.is_empty()))
}

fn check(verb: &str, group: &Text, code: ErrorCode) -> Result<(), Failure> {
    match code {
        ErrorCode::GROUP_ID_NOT_FOUND => Err(Failure::NoGroup(group.clone())),
        _ => Failure::check(format!("{verb} the group {group:?}"), code, None),
    }
}

async fn list(client: &Client) -> Result<Vec<Listed>, Failure> {
    let mut all = BTreeMap::new();
    for broker in client.topics(Some(&[])).await?.brokers {
        let (coordinator, request) = (broker.node_id, ListGroupsRequest::default());
        for it in client
            .call(&Target::Broker(coordinator), &request)
            .await?
            .groups
        {
            let listed = Listed {
                group: it.group_id.clone(),
                state: it.group_state,
                kind: it.group_type,
                coordinator,
            };
            all.insert(it.group_id, listed);
        }
    }
    Ok(all.into_values().collect())
}

/// DescribeGroups calls a group of the newer protocol Dead, as it does one that does not exist.
async fn describe(client: &Client, group: Text) -> Result<Group, Failure> {
    let coordinator = Target::GroupCoordinator(group.clone());
    let request = DescribeGroupsRequest {
        groups: vec![group.clone()],
        ..DescribeGroupsRequest::default()
    };
    let classic = client
        .ask(&coordinator, &request)
        .await?
        .groups
        .pop()
        .unwrap_or_default();
    check("describe", &group, classic.error_code)?;
    let (state, assignor, members) = if &*classic.group_state != "Dead" {
        let is_of_consumers = &*classic.protocol_type == "consumer";
        let members = classic.members.into_iter().map(|it| Member {
            member_id: it.member_id,
            client_id: it.client_id,
            host: it.client_host,
            partitions: match is_of_consumers {
                true => assigned_partitions(&it.member_assignment),
                false => Vec::new(),
            },
        });
        (
            classic.group_state,
            classic.protocol_data,
            members.collect(),
        )
    } else {
        let request = ConsumerGroupDescribeRequest {
            group_ids: vec![group.clone()],
            ..ConsumerGroupDescribeRequest::default()
        };
        let reply = client.call(&coordinator, &request).await;
        let found = reply.ok().and_then(|mut it| it.groups.pop());
        let found = found.ok_or_else(|| Failure::NoGroup(group.clone()))?;
        let members = found.members.into_iter().map(|it| Member {
            member_id: it.member_id,
            client_id: it.client_id,
            host: it.client_host,
            partitions: Vec::from_iter(it.assignment.topic_partitions.iter().flat_map(|topic| {
                let indexes = topic.partitions.iter();
                indexes.map(|index| TopicPartition::new(topic.topic_name.clone(), *index))
            })),
        });
        (found.group_state, found.assignor_name, members.collect())
    };
    Ok(Group {
        group,
        state,
        assignor,
        members,
        lag: 0,
        partitions: Vec::new(),
    })
}

async fn progress(client: &Client, group: &Group) -> Result<Vec<Progress>, Failure> {
    let committed = client.committed_offsets(&group.group, None, false).await?;
    let owners = group.members.iter().flat_map(|member| {
        (member.partitions.iter()).map(|partition| (partition, member.member_id.clone()))
    });
    let owners = BTreeMap::from_iter(owners);
    let all = BTreeSet::from_iter(committed.keys().chain(owners.keys().copied()));
    let names = BTreeSet::from_iter(all.iter().map(|it| it.topic.clone()));
    let mut led = Vec::new();
    for topic in client.topics(Some(&Vec::from_iter(names))).await?.topics {
        let name = topic.name.unwrap_or_default();
        let partitions = topic.partitions.iter().filter(|it| it.leader_id >= 0);
        led.extend(partitions.map(|it| TopicPartition::new(name.clone(), it.partition_index)));
    }
    let ends = client
        .list_offsets(&led, LATEST, Isolation::ReadUncommitted)
        .await?;
    let progress = |partition: &TopicPartition| {
        let (done, end) = (
            committed.get(partition).copied(),
            ends.get(partition).copied(),
        );
        Progress {
            topic: partition.topic.clone(),
            partition: partition.index,
            committed_offset: done,
            high_watermark: end,
            lag: end.zip(done).map(|(end, done)| (end - done).max(0)),
            member_id: owners.get(partition).cloned(),
        }
    };
    Ok(all.into_iter().map(progress).collect())
}

fn portrait(group: &Group) -> Vec<String> {
    let facts = [
        ("Group", text_or_dash(&group.group)),
        ("State", text_or_dash(&group.state)),
        ("Assignor", text_or_dash(&group.assignor)),
        ("Members", group.members.len().to_string()),
        ("Lag", group.lag.to_string()),
    ];
    let mut lines = Vec::from(facts.map(|(name, value)| format!("{name:10}{value}")));
    let row = |it: &Progress| {
        vec![
            format!("{}-{}", it.topic, it.partition),
            or_dash(it.committed_offset),
            or_dash(it.high_watermark),
            or_dash(it.lag),
            or_dash(it.member_id.as_ref()),
        ]
    };
    lines.push(String::new());
    lines.extend(table(
        "PARTITION|COMMITTED|HIGH WATERMARK|LAG|MEMBER",
        group.partitions.iter().map(row),
    ));
    if !group.members.is_empty() {
        let row = |it: &Member| {
            let partitions = Vec::from_iter(it.partitions.iter().map(ToString::to_string));
            let texts = [&it.member_id, &it.client_id, &it.host].map(text_or_dash);
            texts
                .into_iter()
                .chain([print::list(&partitions)])
                .collect()
        };
        lines.push(String::new());
        lines.extend(table(
            "MEMBER|CLIENT|HOST|PARTITIONS",
            group.members.iter().map(row),
        ));
    }
    lines
}
