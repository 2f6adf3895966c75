//! Makes each node's settings from those that a lone broker would have: its id, its ports and its
//! directories differ, and all else is the same.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::config::{ADVERTISED_LISTENERS, Config, ConfigError, Listener, Value, resolve};
use crate::embed::ports::Ports;
use crate::embed::reachable;

const NODES_MAX: usize = 9;
/// From one node's port to the next one's. It leaves room for further listeners and for the page.
const PORT_STEP: usize = 100;
const CONTROLLER: &str = "CONTROLLER";
const HTTP_LISTENER: &str = "klamm.http.listener";
const HTTP_NODES: &str = "klamm.http.nodes";
/// These differ from node to node, or follow from what does.
const CHOSEN_HERE: [&str; 8] = [
    HTTP_NODES,
    "node.id",
    "process.roles",
    "controller.listener.names",
    "controller.quorum.voters",
    "controller.quorum.bootstrap.servers",
    ADVERTISED_LISTENERS,
    "metadata.log.dir",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeCount(usize);

impl NodeCount {
    pub const USUAL: Self = Self(3);

    pub fn new(count: usize) -> Result<Self, PlanError> {
        match count % 2 == 1 && count <= NODES_MAX {
            true => Ok(Self(count)),
            false => Err(PlanError::NodeCount),
        }
    }

    pub fn get(self) -> usize {
        self.0
    }
}

impl FromStr for NodeCount {
    type Err = PlanError;

    fn from_str(text: &str) -> Result<Self, PlanError> {
        Self::new(text.trim().parse().map_err(|_| PlanError::NodeCount)?)
    }
}

/// For the first listener of node 1. The other nodes follow it in steps, or also take free ports.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PortChoice {
    AsSet,
    Given(u16),
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("a cluster has 1, 3, 5, 7 or 9 nodes, since every node votes and a majority decides")]
    NodeCount,
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{0} cannot be set: the cluster chooses it for each node")]
    ChosenHere(&'static str),
    #[error("listeners: {CONTROLLER} is the name of the cluster's own listener; choose another")]
    ControllerListener,
    #[error(
        "listeners: node {node} would be on port {first} + {step}, above 65535; choose a lower one"
    )]
    PortTooHigh { node: i32, first: u16, step: usize },
    #[error(
        "listeners: node {node} cannot listen on {host}:{port}: {source}; choose another address"
    )]
    Listener {
        node: i32,
        host: String,
        port: u16,
        source: io::Error,
    },
    #[error("log.dirs: {0:?} holds a lone broker's data; name another directory")]
    LoneBrokersData(PathBuf),
    #[error(
        "log.dirs: {0:?} holds a cluster of {1}; start that many nodes, or name another directory"
    )]
    OtherCount(PathBuf, usize),
}

pub struct Plan {
    /// As they were given. The cluster's own HTTP listener and its fault rules follow these.
    pub(super) common: Config,
    pub(super) nodes: Vec<PlannedNode>,
    pub(super) node_by_port: BTreeMap<u16, i32>,
    pub(super) ports: Ports,
    /// One line each.
    pub warnings: Vec<String>,
}

pub(super) struct PlannedNode {
    pub config: Config,
    /// Those for clients, by name.
    pub listeners: Vec<(String, SocketAddr)>,
    pub http: Option<SocketAddr>,
}

struct NodePorts {
    listeners: Vec<(Listener, SocketAddr)>,
    controller: SocketAddr,
    http: Option<SocketAddr>,
}

impl Plan {
    /// `load` lays settings over those of the user.
    pub fn new(
        count: NodeCount,
        choice: PortChoice,
        load: impl Fn(&[(&str, &str)]) -> Result<Config, ConfigError>,
    ) -> Result<Self, PlanError> {
        let given = load(&[])?;
        let is_given = |key: &str| given.given.contains_key(key) && !given.is_built_in(key);
        if let Some(key) = CHOSEN_HERE.into_iter().find(|key| is_given(key)) {
            return Err(PlanError::ChosenHere(key));
        }
        if given.listeners.iter().any(|it| it.name == CONTROLLER) {
            return Err(PlanError::ControllerListener);
        }
        (given.log_dirs.iter()).try_for_each(|it| check_directory(it, count))?;
        let defaults = defaults(count).into_iter().filter(|it| !is_given(it.0));
        let defaults = Vec::from_iter(defaults);

        let mut warnings = Vec::new();
        let (ports, of_nodes) = match hold_ports(&given, count, choice) {
            // Nobody has asked for the usual ports, so another cluster or broker may have them.
            Err(PlanError::Listener { port, .. })
                if choice == PortChoice::AsSet && !is_given("listeners") =>
            {
                warnings.push(format!(
                    "port {port} is in use, so the nodes take free ones"
                ));
                hold_ports(&given, count, PortChoice::Given(0))?
            }
            held => held?,
        };
        let ids = || (1..).zip(&of_nodes);
        let voters = joined(ids().map(|(id, it)| format!("{id}@{}", it.controller)));
        let http_nodes = joined(ids().filter_map(|(id, it)| Some(format!("{id}@{}", it.http?))));
        let node = |(id, ports): (i32, &NodePorts)| {
            let mut own = settings_of(id, ports, &given.log_dirs, &voters);
            own.push((HTTP_NODES, http_nodes.clone()));
            let own = own.iter().map(|(key, value)| (*key, &**value));
            let named = |(it, address): &(Listener, _)| (it.name.clone(), reachable(*address));
            Ok(PlannedNode {
                config: load(&Vec::from_iter(defaults.iter().copied().chain(own)))?,
                listeners: ports.listeners.iter().map(named).collect(),
                http: ports.http,
            })
        };
        let nodes = ids().map(node).collect::<Result<_, PlanError>>()?;
        let node_by_port = ids().flat_map(|(id, it)| {
            let addresses = it.listeners.iter().map(|it| it.1).chain([it.controller]);
            addresses.map(move |address| (address.port(), id))
        });
        Ok(Self {
            common: load(&Vec::from_iter(defaults.into_iter().filter(is_for_all)))?,
            nodes,
            node_by_port: node_by_port.collect(),
            ports,
            warnings,
        })
    }

    pub fn common(&self) -> &Config {
        &self.common
    }
}

/// A lone broker could not meet the others.
fn is_for_all((key, _): &(&str, &str)) -> bool {
    key.starts_with("klamm.")
}

fn defaults(count: NodeCount) -> Vec<(&'static str, &'static str)> {
    let mut settings = vec![
        ("klamm.faults.enable", "true"),
        // A node that restarts with no majority waits for one, however long the user takes.
        ("initial.broker.registration.timeout.ms", "2147483647"),
    ];
    let (replicas, in_sync) = if count.get() > 1 {
        ("3", "2")
    } else {
        ("1", "1")
    };
    settings.extend([
        ("default.replication.factor", replicas),
        ("offsets.topic.replication.factor", replicas),
        ("transaction.state.log.replication.factor", replicas),
        ("min.insync.replicas", in_sync),
        ("transaction.state.log.min.isr", in_sync),
    ]);
    settings
}

fn settings_of(
    id: i32,
    ports: &NodePorts,
    directories: &[PathBuf],
    voters: &str,
) -> Vec<(&'static str, String)> {
    let url = |(listener, address): &(Listener, SocketAddr)| {
        let mut listener = listener.clone();
        listener.port = address.port();
        listener.show().unwrap_or_default()
    };
    let controller = format!("{CONTROLLER}://{}", ports.controller);
    let directory = |it: &PathBuf| directory_of(it, id).display().to_string();
    vec![
        ("node.id", id.to_string()),
        ("process.roles", "broker,controller".into()),
        ("controller.listener.names", CONTROLLER.into()),
        ("klamm.controller.listener.enable", "true".into()),
        ("controller.quorum.voters", voters.into()),
        (
            "listeners",
            joined(ports.listeners.iter().map(url).chain([controller])),
        ),
        ("log.dirs", joined(directories.iter().map(directory))),
        (
            HTTP_LISTENER,
            joined(ports.http.iter().map(ToString::to_string)),
        ),
    ]
}

/// A node's share of one of the cluster's `log.dirs`.
pub fn directory_of(directory: &Path, node: i32) -> PathBuf {
    directory.join(format!("node-{node}"))
}

fn joined(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(",")
}

/// Every port is known before any node starts, and is kept while its node is down.
fn hold_ports(
    given: &Config,
    count: NodeCount,
    choice: PortChoice,
) -> Result<(Ports, Vec<NodePorts>), PlanError> {
    let mut wanted = given.listeners.clone();
    if let PortChoice::Given(port) = choice {
        wanted[0].port = port;
    }
    if given.is_built_in("listeners") {
        // A name would be looked up for each connection between nodes.
        wanted[0].host = Some(Ipv4Addr::LOCALHOST.to_string());
    }
    let mut ports = Ports::default();
    let mut of_node = |node: i32| {
        let mut hold = |host: &str, first: u16| {
            let step = PORT_STEP * (node as usize - 1);
            let port = match first {
                0 => Ok(0),
                _ => u16::try_from(usize::from(first) + step),
            };
            let port = port.map_err(|_| PlanError::PortTooHigh { node, first, step })?;
            let held = resolve((host, port)).and_then(|address| match port {
                0 => ports.hold(address),
                _ => ports.claim(address),
            });
            held.map_err(|source| PlanError::Listener {
                node,
                host: host.into(),
                port,
                source,
            })
        };
        let listeners = wanted.iter().map(|it| {
            let address = hold(it.host.as_deref().unwrap_or("0.0.0.0"), it.port)?;
            Ok((it.clone(), address))
        });
        let listeners = listeners.collect::<Result<_, PlanError>>()?;
        let mut free = || hold("127.0.0.1", 0);
        Ok(NodePorts {
            listeners,
            controller: free()?,
            http: given.http_listener.as_ref().map(|_| free()).transpose()?,
        })
    };
    let of_nodes = (1..=count.get() as i32).map(&mut of_node);
    let of_nodes = of_nodes.collect::<Result<_, PlanError>>()?;
    ports.allow_listeners();
    Ok((ports, of_nodes))
}

/// The voters are stored with the data, so other nodes than those would never form a quorum.
fn check_directory(directory: &Path, count: NodeCount) -> Result<(), PlanError> {
    if directory.join("meta.properties").exists() {
        return Err(PlanError::LoneBrokersData(directory.into()));
    }
    let has_node = |id: &usize| directory_of(directory, *id as i32).exists();
    // A node whose directory was removed, as for a lost disk, still counts.
    let found = (1..=NODES_MAX).rfind(has_node).map(|highest| highest | 1);
    match found {
        Some(found) if found != count.get() => Err(PlanError::OtherCount(directory.into(), found)),
        _ => Ok(()),
    }
}
