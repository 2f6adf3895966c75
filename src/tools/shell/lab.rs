//! A Klamm whose inside the shell can reach: its steps, its fault rules and, if it is the shell's
//! own, its life.

use serde_json::{Map, Value, json};

use crate::embed::cluster::NodeCount;
use crate::embed::{Broker, Cluster};
use crate::faults::Point;
use crate::faults::control::{
    ClusterStatus, LinkOrder, LinkStatus, NodeOrder, NodeState, NodeStatus,
};
use crate::inspect::views::{Fault, Messages, Pause};
use crate::tools::cli::LAB_SETTINGS;
use crate::tools::cli::inspect::Http;
use crate::tools::client::Failure;
use crate::tools::recording::Recording;

const FAULTS: &str = "/api/faults";

pub struct Lab {
    own: Option<Broker>,
    own_cluster: Option<Cluster>,
    is_cluster: bool,
    pub http_address: String,
    token: Option<String>,
    http: Http,
    has_faults: bool,
    /// The rules that this shell has added.
    rules: Vec<Fault>,
}

fn other(error: impl std::error::Error + 'static) -> Failure {
    Failure::Other(error.into())
}

/// The points of a commit or an abort, in order.
pub fn points() -> impl Iterator<Item = Point> {
    Point::ALL.into_iter().filter(|it| !it.is_of_request())
}

/// A rule that stops a transaction each time that it comes by.
fn is_stop(rule: &Fault) -> bool {
    rule.action == "pause" && rule.left.is_none() && points().any(|it| it.name() == rule.point)
}

impl Lab {
    pub fn own(overrides: &[String], nodes: Option<NodeCount>) -> Result<Self, Failure> {
        let mut settings = Vec::from(LAB_SETTINGS);
        settings.push(("offsets.topic.num.partitions", "1"));
        settings.push(("klamm.http.listener", "127.0.0.1:0"));
        for text in overrides {
            let malformed =
                || Failure::Usage(format!("--override {text:?}: write it as key=value"));
            settings.push(text.split_once('=').ok_or_else(malformed)?);
        }
        let (broker, cluster) = match nodes {
            None => (Some(Broker::start_with(&settings).map_err(other)?), None),
            Some(it) => (
                None,
                Some(Cluster::start_with(it.get(), &settings).map_err(other)?),
            ),
        };
        let address = broker.as_ref().and_then(Broker::http_address);
        let address = address.or(cluster.as_ref().and_then(Cluster::http_address));
        let off = || Failure::Usage("the shell needs klamm.http.listener".into());
        let address = address.ok_or_else(off)?.to_string();
        let token = settings
            .iter()
            .rfind(|(key, _)| key.trim() == "klamm.http.token");
        let (lab, _) = Self::at(&address, token.map(|(_, token)| token.trim().into()))?;
        Ok(Self {
            own: broker,
            own_cluster: cluster,
            ..lab
        })
    }

    pub fn remote(address: &str, token: Option<String>, cluster_id: &str) -> Result<Self, Failure> {
        match Self::at(address, token)? {
            (lab, facts) if facts["cluster_id"] == cluster_id => Ok(lab),
            _ => Err(Failure::Usage(format!(
                "--http {address} belongs to another cluster than the bootstrap address"
            ))),
        }
    }

    fn at(address: &str, token: Option<String>) -> Result<(Self, Value), Failure> {
        let http = Http::new(address, token.clone());
        let facts: Value = http.get("/api/broker", &[]).map_err(other)?;
        let lab = Self {
            own: None,
            own_cluster: None,
            is_cluster: http.cluster_status().is_ok(),
            http_address: address.into(),
            token,
            http,
            has_faults: facts["faults_enabled"] == true,
            rules: Vec::new(),
        };
        Ok((lab, facts))
    }

    pub fn is_own(&self) -> bool {
        self.own.is_some() || self.own_cluster.is_some()
    }

    /// Whether it is a cluster whose nodes and links take orders.
    pub fn is_cluster(&self) -> bool {
        self.is_cluster
    }

    pub fn cluster_status(&self) -> Result<ClusterStatus, Failure> {
        self.http.cluster_status().map_err(other)
    }

    pub fn act_on_node(&self, order: NodeOrder) -> Result<NodeStatus, Failure> {
        self.http.act_on_node(order).map_err(other)
    }

    pub fn act_on_links(&self, order: &LinkOrder) -> Result<Vec<LinkStatus>, Failure> {
        self.http.act_on_links(order).map_err(other)
    }

    /// Of the shell's own broker, or first node.
    pub fn address(&self) -> String {
        let of_node = self.own_cluster.as_ref().and_then(|it| it.address(1));
        let address = self.own.as_ref().map(Broker::address).or(of_node);
        address.map(|it| it.to_string()).unwrap_or_default()
    }

    pub fn keeps_messages(&self) -> Result<bool, Failure> {
        let messages = self
            .http
            .get("/api/transaction/messages", &[("id", Some(""))]);
        messages.map(|it: Messages| it.enabled).map_err(other)
    }

    /// What is paused, or `None` if the broker is down, or no node is running.
    pub fn pauses(&self) -> Option<Vec<Pause>> {
        let is_any_running = || {
            let status = self.cluster_status();
            status.is_ok_and(|it| it.nodes.iter().any(|it| it.state == NodeState::Running))
        };
        // The node that answers for a cluster may die in the middle of that.
        let again = || (self.is_cluster && is_any_running()).then(|| self.ask_for_pauses());
        self.ask_for_pauses().or_else(|| again().flatten())
    }

    fn ask_for_pauses(&self) -> Option<Vec<Pause>> {
        if self.own.as_ref().is_some_and(|it| !it.is_running()) {
            return None;
        }
        // Unlike the list of rules, this needs the actors, which a crash stops first.
        self.http.get::<Value>("/health", &[]).ok()?;
        match self.has_faults {
            true => Some(
                self.all_rules()
                    .ok()?
                    .into_iter()
                    .flat_map(|it| it.holds)
                    .collect(),
            ),
            false => Some(Vec::new()),
        }
    }

    fn all_rules(&self) -> Result<Vec<Fault>, Failure> {
        self.http.get(FAULTS, &[]).map_err(other)
    }

    pub fn skip_history(&self, recording: &mut Recording) -> Result<(), Failure> {
        Ok(recording.skip_past(&self.http_address, self.token.as_deref())?)
    }

    pub fn capture(&self, recording: &mut Recording) -> Result<(), Failure> {
        Ok(recording.capture(&self.http_address, self.token.as_deref())?)
    }

    /// Takes what the shell's own broker did last, and forgets the rules, as the broker has.
    pub fn note_crash(&mut self, recording: &mut Recording) {
        if let Some(broker) = &mut self.own {
            broker.crash();
            recording.add(broker.excerpt(recording.after()));
        }
        recording.crashed();
        self.rules.clear();
    }

    /// Another broker than the shell's own crashes at its next request for metadata.
    pub fn crash(&mut self) -> Result<(), Failure> {
        match &mut self.own {
            Some(broker) => broker.crash(),
            None => {
                self.add("before-request", "crash", [("api", "Metadata")])?;
            }
        }
        Ok(())
    }

    /// Another broker than the shell's own is for its owner to start.
    pub fn restart(&mut self) -> Result<(), Failure> {
        self.own
            .as_mut()
            .map_or(Ok(()), Broker::restart)
            .map_err(other)
    }

    pub fn add<'a>(
        &mut self,
        point: &str,
        action: &str,
        options: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<&Fault, Failure> {
        let mut fields = Map::from_iter(
            options
                .into_iter()
                .map(|(key, value)| (key.into(), json!(value))),
        );
        fields.extend([
            ("point".into(), json!(point)),
            ("action".into(), json!(action)),
        ]);
        self.rules.push(
            self.http
                .post(FAULTS, &[], Some(fields.into()))
                .map_err(other)?,
        );
        Ok(&self.rules[self.rules.len() - 1])
    }

    /// Stops this transactional id, or any, at each point.
    pub fn add_stops(&mut self, id: Option<&str>) -> Result<(), Failure> {
        let rules = self.all_rules()?;
        for point in points().map(Point::name) {
            let is_there = |it: &Fault| {
                is_stop(it) && it.point == point && it.transactional_id.as_deref() == id
            };
            if !rules.iter().any(is_there) {
                let only = id.map(|id| ("transactional-id", id));
                self.add(point, "pause", only.into_iter().chain([("take", "all")]))?;
            }
        }
        Ok(())
    }

    pub fn release(&self, pause: &Pause) -> Result<(), Failure> {
        let rule = pause.rule.to_string();
        let query = [
            ("rule", Some(&*rule)),
            ("transactional_id", pause.transactional_id.as_deref()),
        ];
        let released = self.http.post::<Value>("/api/faults/release", &query, None);
        released.map(drop).map_err(other)
    }

    /// Lets this transactional id, or all, run to the end.
    pub fn resume(&mut self, id: Option<&str>) -> Result<(), Failure> {
        let is_chosen = |of: &Option<String>| id.is_none() || of.as_deref() == id;
        let mut pauses = self.pauses().unwrap_or_default();
        pauses.retain(|it| is_chosen(&it.transactional_id));
        let mut rules = self.all_rules()?;
        let is_own = |it: &Fault| self.rules.iter().any(|own| own.id == it.id);
        rules.retain(|it| is_stop(it) || it.action == "pause" && is_own(it));
        // A rule that holds goes last, or the next one would catch what it lets go.
        rules.sort_by_key(|rule| pauses.iter().any(|it| it.rule == rule.id));
        for rule in rules {
            match &rule.transactional_id {
                of if is_chosen(of) => self.remove(rule.id, None)?,
                None => self.remove(rule.id, id)?,
                Some(_) => continue,
            }
            pauses.retain(|it| it.rule != rule.id);
        }
        pauses.iter().try_for_each(|it| self.release(it))
    }

    /// Once a transaction has passed its last stop, so that the next one runs freely.
    pub fn remove_stops(&mut self, id: Option<&str>) -> Result<(), Failure> {
        let stops = self
            .rules
            .iter()
            .filter(|it| is_stop(it) && it.transactional_id.as_deref() == id);
        let stops = Vec::from_iter(stops.map(|it| it.id));
        stops
            .into_iter()
            .try_for_each(|rule| self.remove(rule, None))
    }

    pub fn remove_rules(&mut self) -> Result<(), Failure> {
        let rules = Vec::from_iter(self.rules.iter().map(|it| it.id));
        rules
            .into_iter()
            .try_for_each(|rule| self.remove(rule, None))
    }

    /// With `only`, the rule stays for other transactional ids.
    fn remove(&mut self, rule: u64, only: Option<&str>) -> Result<(), Failure> {
        self.rules.retain(|it| it.id != rule || only.is_some());
        // The page or `klamm fault` may have removed it.
        if self.all_rules()?.iter().any(|it| it.id == rule) {
            let rule = rule.to_string();
            let query = [("rule", Some(&*rule)), ("transactional_id", only)];
            self.http.delete::<Value>(FAULTS, &query).map_err(other)?;
        }
        Ok(())
    }
}
