//! `klamm broker`.

use serde::Serialize;
use serde_json::json;

use super::output::{for_each, show};
use crate::protocol::messages::unregister_broker::UnregisterBrokerRequest;
use crate::tools::cli::inspect::print::{or_dash, table};
use crate::tools::client::{Client, Failure, Target, address_of};
use crate::types::Text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists the registered brokers, also those that are fenced
    #[command(alias = "ls")]
    List,
    /// Has the cluster forget brokers that are gone for good; reassign their partitions first
    Unregister {
        #[arg(required = true, value_name = "BROKER", value_parser = clap::value_parser!(i32).range(0..))]
        ids: Vec<i32>,
    },
}

#[derive(Serialize)]
struct Summary {
    id: i32,
    address: String,
    rack: Option<Text>,
    fenced: bool,
    leaders: usize,
    replicas: usize,
}

pub async fn run(command: Command, client: &Client, json: bool) -> Result<(), Failure> {
    match command {
        Command::List => list(client, json).await,
        Command::Unregister { ids } => {
            let unregister = async |id: &i32| {
                let request = UnregisterBrokerRequest { broker_id: *id };
                let reply = client.ask(&Target::Controller, &request).await?;
                let action = format!("unregister broker {id}");
                Failure::check(action, reply.error_code, reply.error_message)?;
                Ok((json!({ "id": id }), format!("unregistered broker {id}")))
            };
            for_each(&ids, json, unregister).await
        }
    }
}

async fn list(client: &Client, json: bool) -> Result<(), Failure> {
    let topics = client.topics(None).await?.topics;
    let partitions = || topics.iter().flat_map(|it| &it.partitions);
    let all = Vec::from_iter(client.brokers().await?.into_iter().map(|it| {
        Summary {
            id: it.broker_id,
            address: address_of(&it.host, it.port),
            fenced: it.is_fenced,
            leaders: partitions()
                .filter(|of| of.leader_id == it.broker_id)
                .count(),
            replicas: partitions()
                .filter(|of| of.replica_nodes.contains(&it.broker_id))
                .count(),
            rack: it.rack,
        }
    }));
    let row = |it: &Summary| {
        vec![
            it.id.to_string(),
            if it.fenced { "fenced" } else { "live" }.into(),
            it.address.clone(),
            or_dash(it.rack.as_ref()),
            it.leaders.to_string(),
            it.replicas.to_string(),
        ]
    };
    let header = "BROKER|STATE|ADDRESS|RACK|LEADS|REPLICAS";
    show(json, &all, table(header, all.iter().map(row)));
    Ok(())
}
