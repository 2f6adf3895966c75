//! `klamm topic elect-leaders` and `klamm topic reassign`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::output::{for_each, id_list, show};
use super::placement::Placement;
use crate::protocol::messages::metadata::{MetadataResponsePartition, MetadataResponseTopic};
use crate::tools::client::{Answered, Client, Election, Failure, partitions_in};
use crate::tools::running::{counted, warn};
use crate::types::{ErrorCode, Text, TopicPartition};

const LOOK_EVERY: Duration = Duration::from_millis(100);

type Partitions = BTreeMap<TopicPartition, MetadataResponsePartition>;

#[derive(clap::Args)]
pub struct Choice {
    #[arg(value_name = "TOPIC", required_unless_present = "all")]
    topics: Vec<Text>,
    /// Every topic, also those in which the brokers keep their own state
    #[arg(short, long, conflicts_with_all = ["topics", "partitions"])]
    all: bool,
    /// Only these partitions of each topic
    #[arg(short, long = "partition", value_name = "0,2", value_delimiter = ',')]
    partitions: Vec<i32>,
}

#[derive(clap::Args)]
pub struct Elect {
    #[command(flatten)]
    choice: Choice,
    /// For a partition with no leader, takes a replica that is behind; what it lacks is lost
    #[arg(long)]
    unclean: bool,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("goal").required(true).multiple(true))]
pub struct Reassign {
    #[command(flatten)]
    choice: Choice,
    /// Adds or drops replicas until each partition has this many
    #[arg(short, long, group = "goal", value_name = "COUNT", alias = "replicas")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    replication_factor: Option<u16>,
    /// Moves replicas off all other brokers [default: the live ones are used]
    #[arg(long, group = "goal", value_name = "1,2,3", value_delimiter = ',')]
    onto: Vec<i32>,
    /// Also moves replicas to even the brokers out, as after one was added
    #[arg(long, group = "goal")]
    spread: bool,
    /// Exactly these replicas; the first is the preferred leader
    #[arg(long, group = "goal", value_name = "1,2,3", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["replication_factor", "onto", "spread"])]
    to: Vec<i32>,
    /// Takes back the moves that are under way
    #[arg(long, group = "goal", conflicts_with_all = ["replication_factor", "onto", "spread", "to"])]
    cancel: bool,
    /// Prints the moves, and makes none
    #[arg(long)]
    dry_run: bool,
    /// Returns once the moves have begun
    #[arg(long)]
    no_wait: bool,
}

fn by_name(topics: Vec<MetadataResponseTopic>) -> Partitions {
    let named = |it: MetadataResponseTopic| partitions_in(&it).into_iter().zip(it.partitions);
    topics.into_iter().flat_map(named).collect()
}

impl Choice {
    async fn find(&self, client: &Client) -> Result<Partitions, Failure> {
        if self.all {
            return Ok(by_name(client.topics(None).await?.topics));
        }
        let mut topics = Vec::new();
        for name in &self.topics {
            let topic = client.topic(name).await?;
            let count = topic.partitions.len();
            (self.partitions.iter())
                .try_for_each(|it| Failure::check_partition(name, *it, count))?;
            topics.push(topic);
        }
        let mut found = by_name(topics);
        found.retain(|it, _| self.partitions.is_empty() || self.partitions.contains(&it.index));
        Ok(found)
    }
}

pub async fn elect(how: &Elect, client: &Client, json: bool) -> Result<(), Failure> {
    let (election, leader) = match how.unclean {
        true => (Election::Unclean, "a leader"),
        false => (Election::Preferred, "its preferred leader"),
    };
    let partitions = Vec::from_iter(how.choice.find(client).await?.into_keys());
    let mut answers = client.elect_leaders(election, &partitions).await?;
    answers.retain(|(_, code, _)| *code != ErrorCode::ELECTION_NOT_NEEDED);
    if answers.is_empty() {
        show(
            json,
            &json!([]),
            vec![format!("each partition has {leader} already")],
        );
        return Ok(());
    }
    let tell = async |(it, code, reason): &Answered| {
        Failure::check(format!("give {it} {leader}"), *code, reason.clone())?;
        let view = json!({ "topic": it.topic, "partition": it.index });
        Ok((view, format!("{it} now has {leader}")))
    };
    for_each(&answers, json, tell).await
}

pub async fn reassign(how: &Reassign, client: &Client, json: bool) -> Result<(), Failure> {
    let (chosen, moving) = (
        how.choice.find(client).await?,
        client.reassignments().await?,
    );
    let mut under_way = chosen.keys().filter(|it| moving.contains(it));
    let moves = match how.cancel {
        true => under_way.map(|it| (it.clone(), None)).collect(),
        false => match under_way.next() {
            // Its replicas are the old and the new together, which is nothing to plan from.
            Some(it) if how.to.is_empty() => {
                return Err(Failure::Usage(format!(
                    "{it} is being moved already; wait for that, or take it back with --cancel"
                )));
            }
            _ => plan(how, &chosen, client).await?,
        },
    };
    if moves.is_empty() {
        show(json, &json!([]), vec!["there is nothing to move".into()]);
        return Ok(());
    }
    let answers = match how.dry_run {
        true => Vec::new(),
        false => client.reassign(&moves).await?,
    };
    let answers = BTreeMap::from_iter(answers.into_iter().map(|(it, code, why)| (it, (code, why))));
    let tell = async |(it, new): &(TopicPartition, Option<Vec<i32>>)| {
        let (code, reason) = answers.get(it).cloned().unwrap_or_default();
        Failure::check(format!("reassign {it}"), code, reason)?;
        let old = &chosen[it].replica_nodes;
        let view = json!({ "topic": it.topic, "partition": it.index, "from": old, "to": new });
        let goal = new.as_deref().map_or("where it was".into(), id_list);
        Ok((view, format!("{it}: {} → {goal}", id_list(old))))
    };
    for_each(&moves, json, tell).await?;
    match how.dry_run || how.no_wait {
        true => Ok(()),
        false => await_moves(client, &chosen).await,
    }
}

/// Leaves out what would stay as it is.
async fn plan(
    how: &Reassign,
    chosen: &Partitions,
    client: &Client,
) -> Result<Vec<(TopicPartition, Option<Vec<i32>>)>, Failure> {
    let mut brokers = client.brokers().await?;
    let mut named = how.onto.iter().chain(&how.to);
    if let Some(id) = named.find(|id| brokers.iter().all(|it| it.broker_id != **id)) {
        let problem = format!("there is no broker {id}; `klamm broker list` shows them");
        return Err(Failure::Usage(problem));
    }
    brokers.retain(|it| match &how.onto[..] {
        [] => !it.is_fenced,
        onto => onto.contains(&it.broker_id),
    });
    let all = by_name(client.topics(None).await?.topics);
    let mut placement = Placement::new(
        brokers.into_iter().map(|it| (it.broker_id, it.rack)),
        all.values().map(|it| &it.replica_nodes[..]),
    );
    let (mut moves, mut topic) = (Vec::new(), None);
    for (name, partition) in chosen {
        if topic.replace(&name.topic) != Some(&name.topic) {
            let rest = all.range(TopicPartition::new(name.topic.clone(), 0)..);
            let of_topic = rest.take_while(|(it, _)| it.topic == name.topic);
            placement.begin_topic(of_topic.map(|(_, it)| &it.replica_nodes[..]));
        }
        let (old, usable) = (&partition.replica_nodes, placement.broker_count());
        let new = match how.replication_factor.map_or(old.len(), usize::from) {
            _ if !how.to.is_empty() => how.to.clone(),
            factor if factor <= usable => placement.place(old, factor, how.spread),
            factor => {
                let usable = counted(usable, "broker");
                return Err(Failure::Usage(format!(
                    "{name} cannot have {factor} replicas on {usable}; lower --replication-factor, or start more"
                )));
            }
        };
        moves.extend((new != *old).then(|| (name.clone(), Some(new))));
    }
    Ok(moves)
}

/// It has no limit, since a move takes as long as its data does.
async fn await_moves(client: &Client, chosen: &Partitions) -> Result<(), Failure> {
    /// After about five seconds.
    const NOTED_AT: u32 = 50;
    for look in 0_u32.. {
        let moving = client.reassignments().await?;
        match moving.iter().filter(|it| chosen.contains_key(it)).count() {
            0 => break,
            left if look == NOTED_AT => warn(format!(
                "waiting for {} to be copied; after Ctrl-C that goes on",
                counted(left, "partition")
            )),
            _ => {}
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Ok(())
}
