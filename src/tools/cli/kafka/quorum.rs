//! `klamm quorum`.

use serde::Serialize;
use serde_json::json;

use super::output::show;
use crate::actors::system_time;
use crate::config::{Listener as ParsedListener, Value};
use crate::protocol::messages::add_raft_voter::AddRaftVoterRequest;
use crate::protocol::messages::describe_quorum::{
    DescribeQuorumRequest, Listener, Node, PartitionData, PartitionDataResult, ReplicaState,
    TopicData,
};
use crate::protocol::messages::remove_raft_voter::RemoveRaftVoterRequest;
use crate::tools::cli::inspect::print::{or_dash, table, whole_duration};
use crate::tools::client::{Client, Failure, TIMEOUT_MS, Target, address_of};
use crate::types::{ErrorCode, Offset, Timestamp, Uuid, internal};

const USUAL_LISTENER: &str = "CONTROLLER";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Shows the voters and the observers, and how far each is behind the active controller
    Describe,
    /// Lets a controller that is running vote
    AddVoter {
        #[arg(value_name = "NODE", value_parser = clap::value_parser!(i32).range(0..))]
        id: i32,
        /// Its controller listener, as the others reach it; a name may stand before it, as in CONTROLLER://
        #[arg(value_name = "HOST:PORT", value_parser = parse_listener)]
        listener: Listener,
        /// As in its meta.properties [default: that of the observer with this id]
        #[arg(long, value_name = "ID", allow_hyphen_values = true)]
        directory_id: Option<Uuid>,
    },
    /// Takes a controller's vote away, whether or not it is running
    RemoveVoter {
        #[arg(value_name = "NODE", value_parser = clap::value_parser!(i32).range(0..))]
        id: i32,
        /// [default: that of the voter with this id]
        #[arg(long, value_name = "ID", allow_hyphen_values = true)]
        directory_id: Option<Uuid>,
    },
}

/// A name that is left out stays empty.
fn parse_listener(text: &str) -> Result<Listener, &'static str> {
    const CURE: &str = "write it as HOST:PORT, such as node-4:9093";
    let (name, address) = text.split_once("://").unwrap_or(("", text));
    let parsed = ParsedListener::parse(&format!("A://{address}")).map_err(|_| CURE)?;
    Ok(Listener {
        name: name.to_ascii_uppercase().into(),
        host: parsed.host.filter(|_| parsed.port > 0).ok_or(CURE)?.into(),
        port: parsed.port,
    })
}

#[derive(Serialize)]
struct Member {
    id: i32,
    role: &'static str,
    directory_id: Option<String>,
    address: Option<String>,
    log_end_offset: Option<Offset>,
    lag: Option<i64>,
    /// How long ago the active controller heard from it.
    silent_ms: Option<i64>,
}

pub struct Quorum {
    pub state: PartitionDataResult,
    nodes: Vec<Node>,
}

impl Quorum {
    pub async fn describe(client: &Client) -> Result<Self, Failure> {
        let request = DescribeQuorumRequest {
            topics: vec![TopicData {
                topic_name: internal::METADATA.into(),
                partitions: vec![PartitionData::default()],
            }],
        };
        let reply = client.ask(&Target::Any, &request).await?;
        let check = |code, reason| Failure::check("describe the quorum".into(), code, reason);
        check(reply.error_code, reply.error_message)?;
        let state = reply.topics.into_iter().flat_map(|it| it.partitions).next();
        let state = state.unwrap_or_default();
        check(state.error_code, state.error_message.clone())?;
        let nodes = reply.nodes;
        Ok(Self { state, nodes })
    }

    fn members(&self) -> Vec<Member> {
        let (state, now) = (&self.state, system_time());
        let leader = (state.current_voters.iter()).find(|it| it.replica_id == state.leader_id);
        let end = leader.map_or(state.high_watermark, |it| it.log_end_offset);
        let member = |it: &ReplicaState, is_voter: bool| {
            let node = (self.nodes.iter()).find(|node| is_voter && node.node_id == it.replica_id);
            let listener = node.and_then(|it| it.listeners.first());
            let own_end = Some(it.log_end_offset).filter(|it| *it >= Offset(0));
            let heard_at = Some(it.last_fetch_timestamp).filter(|it| *it != Timestamp::NONE);
            Member {
                id: it.replica_id,
                role: match (is_voter, it.replica_id == state.leader_id) {
                    (true, true) => "leader",
                    (true, false) => "follower",
                    (false, _) => "observer",
                },
                directory_id: (it.replica_directory_id != Uuid::ZERO)
                    .then(|| it.replica_directory_id.to_string()),
                address: listener.map(|it| address_of(&it.host, it.port.into())),
                log_end_offset: own_end,
                lag: own_end.map(|it| end.0.saturating_sub(it.0).max(0)),
                silent_ms: heard_at.map(|it| now.0.saturating_sub(it.0).max(0)),
            }
        };
        let voters = state.current_voters.iter().map(|it| member(it, true));
        let observers = state.observers.iter().map(|it| member(it, false));
        let mut members = Vec::from_iter(voters.chain(observers));
        members.sort_by_key(|it| (it.role == "observer", it.id));
        members
    }

    fn voter(&self, id: i32) -> Option<&ReplicaState> {
        (self.state.current_voters.iter()).find(|it| it.replica_id == id)
    }

    /// A node whose disk was replaced is listed with both its directories for a while.
    fn directory_of_observer(&self, id: i32) -> Option<Uuid> {
        let observers = self.state.observers.iter();
        let found =
            observers.filter(|it| it.replica_id == id && it.replica_directory_id != Uuid::ZERO);
        Some(
            found
                .max_by_key(|it| it.last_fetch_timestamp)?
                .replica_directory_id,
        )
    }
}

pub async fn run(command: Command, client: &Client, json: bool) -> Result<(), Failure> {
    let quorum = Quorum::describe(client).await?;
    let (id, directory_id, done) = match command {
        Command::Describe => {
            describe(&quorum, json);
            return Ok(());
        }
        Command::AddVoter {
            id,
            listener,
            directory_id,
        } => {
            let added = add_voter(client, &quorum, id, listener, directory_id).await?;
            (id, added, "votes")
        }
        Command::RemoveVoter { id, directory_id } => {
            let removed = remove_voter(client, &quorum, id, directory_id).await?;
            (id, removed, "no longer votes")
        }
    };
    let view = json!({ "id": id, "directory_id": directory_id.to_string() });
    show(json, &view, vec![format!("node {id} {done}")]);
    Ok(())
}

fn describe(quorum: &Quorum, json: bool) {
    let (state, members) = (&quorum.state, quorum.members());
    let row = |it: &Member| {
        vec![
            it.id.to_string(),
            it.role.into(),
            or_dash(it.address.as_ref()),
            or_dash(it.directory_id.as_ref()),
            or_dash(it.log_end_offset),
            or_dash(it.lag),
            or_dash(it.silent_ms.map(whole_duration)),
        ]
    };
    let mut lines = vec![format!(
        "node {} is the active controller, in epoch {}; the high watermark is {}",
        state.leader_id, state.leader_epoch, state.high_watermark
    )];
    let header = "NODE|ROLE|ADDRESS|DIRECTORY|LOG END|LAG|SILENT FOR";
    lines.extend(table(header, members.iter().map(row)));
    let view = json!({
        "leader": state.leader_id,
        "leader_epoch": state.leader_epoch,
        "high_watermark": state.high_watermark,
        "nodes": members,
    });
    show(json, &view, lines);
}

async fn add_voter(
    client: &Client,
    quorum: &Quorum,
    id: i32,
    mut listener: Listener,
    directory_id: Option<Uuid>,
) -> Result<Uuid, Failure> {
    if quorum.voter(id).is_some() {
        return Err(Failure::Usage(format!(
            "node {id} votes already; if its disk was replaced, run remove-voter first"
        )));
    }
    let unknown = || {
        Failure::Usage(format!(
            "no controller with the id {id} follows the quorum; start it first, or give --directory-id"
        ))
    };
    let directory_id = directory_id.or(quorum.directory_of_observer(id));
    let directory_id = directory_id.ok_or_else(unknown)?;
    if listener.name.is_empty() {
        let others = quorum.nodes.iter().find_map(|it| it.listeners.first());
        listener.name = others.map_or(USUAL_LISTENER.into(), |it| it.name.clone());
    }
    let request = AddRaftVoterRequest {
        cluster_id: client.metadata().await?.cluster_id,
        // So that the controller's reason comes before the connection gives up.
        timeout_ms: TIMEOUT_MS / 2,
        voter_id: id,
        voter_directory_id: directory_id,
        listeners: vec![listener],
        ..AddRaftVoterRequest::default()
    };
    let retries = client.retries();
    let reply = client.ask(&Target::Any, &request).await?;
    if reply.error_code != ErrorCode::DUPLICATE_VOTER || client.retries() == retries {
        Failure::check(
            format!("add voter {id}"),
            reply.error_code,
            reply.error_message,
        )?;
    }
    Ok(directory_id)
}

async fn remove_voter(
    client: &Client,
    quorum: &Quorum,
    id: i32,
    directory_id: Option<Uuid>,
) -> Result<Uuid, Failure> {
    let voter = quorum.voter(id);
    let voter = voter.ok_or_else(|| Failure::Usage(format!("node {id} is not a voter")))?;
    let request = RemoveRaftVoterRequest {
        cluster_id: client.metadata().await?.cluster_id,
        voter_id: id,
        voter_directory_id: directory_id.unwrap_or(voter.replica_directory_id),
    };
    let retries = client.retries();
    let reply = client.ask(&Target::Any, &request).await?;
    if reply.error_code != ErrorCode::VOTER_NOT_FOUND || client.retries() == retries {
        Failure::check(
            format!("remove voter {id}"),
            reply.error_code,
            reply.error_message,
        )?;
    }
    Ok(request.voter_directory_id)
}
