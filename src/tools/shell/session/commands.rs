//! Carries out a command.

use std::time::Duration;

use super::Session;
use super::faults::tell_pause;
use crate::tools::cli::inspect::print::{or_dash, table};
use crate::tools::client::{
    Client, Failure, NewTopic, Offsets, TransactionArguments, partitions_in,
};
use crate::tools::running::counted;
use crate::tools::shell::command::{Command, NewConsumer, NewProducer};
use crate::tools::shell::consumers::{self, Consumer};
use crate::tools::shell::producers::Producer;
use crate::types::{ErrorCode, Isolation, Offset, Text, TopicPartition, TxnResult};

/// A producer waits out any pause or crash that a person makes.
const LAB_PATIENCE: Duration = Duration::from_secs(24 * 3600);

pub fn usage<T>(problem: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::Usage(problem.into()))
}

impl Session {
    /// Returns what is known at once. A producer's task reports later.
    pub(super) async fn execute(&mut self, command: Command) -> Result<Vec<String>, Failure> {
        use Command as C;
        if self.is_down
            && !matches!(
                command,
                C::Restart | C::Node(_) | C::Link(_) | C::Show | C::Save { .. } | C::Sleep { .. }
            )
        {
            return usage("the broker is down; `restart` comes first");
        }
        let line = match command {
            C::Topic { name, partitions } => {
                let text = Vec::from_iter([name].into_iter().chain(partitions)).join(":");
                Some(
                    self.create_topic(&NewTopic::parse(&text).map_err(Failure::Usage)?)
                        .await?,
                )
            }
            C::Producer(new) => {
                let name = self.define(new)?;
                Some(format!("{name} is named; `init {name}` is its first step"))
            }
            C::Init(new) => {
                let name = self.define(new)?;
                self.init(&name).map(|()| None)?
            }
            C::Begin { producer } => Some(self.producer(&producer)?.begin()?),
            C::Send(send) => {
                self.producer(&send.producer)?;
                let (partitions, to_each) = self.partitions_at(&send.place).await?;
                self.observer.watch_partitions(&partitions).await?;
                self.producer(&send.producer)?
                    .send(send, partitions, to_each)
                    .map(|()| None)?
            }
            C::Offsets {
                producer,
                source,
                partition,
                offset,
            } => {
                let (group, offsets) = match partition.zip(offset) {
                    Some((place, offset)) => {
                        self.given_offsets(source, &place, Offset(offset)).await?
                    }
                    None => self.consumer(&source)?.offsets()?,
                };
                self.observer.watch_group(&group).await?;
                self.producer(&producer)?
                    .send_offsets(group, offsets)
                    .map(|()| None)?
            }
            C::Commit { name } => match self.consumers.get(&name) {
                Some(consumer) => Some(consumer.commit().await?),
                None => self
                    .producer(&name)?
                    .end(TxnResult::Commit)
                    .map(|()| None)?,
            },
            C::Abort { producer } => self
                .producer(&producer)?
                .end(TxnResult::Abort)
                .map(|()| None)?,
            C::Fence { producer, name } => self.fence(&producer, name).map(|()| None)?,
            C::Consumer(new) => Some(self.add_consumer(new).await?),
            C::Poll { consumer, count } => return self.consumer(&consumer)?.poll(count).await,
            C::Log { topic } => {
                let (partitions, _) = self.partitions_at(&topic).await?;
                return consumers::log(&self.client, &partitions).await;
            }
            C::Show => return Ok(self.tables().await),
            C::Pause(place) => Some(self.pause(&place.words)?),
            C::Step { producer } => self.step_on(producer.as_deref()).map(|()| None)?,
            C::Resume { producer } => self.resume(producer.as_deref())?,
            C::Crash(place) => self.crash(&place.words).await?,
            C::Node(command) => return self.act_on_node(&command).await,
            C::Link(command) => return self.act_on_links(&command).await,
            C::Restart if self.is_cluster() => return self.restart_nodes(),
            C::Restart => Some(self.restart().await?),
            C::Fault {
                point,
                action,
                options,
            } => Some(self.add_fault(&point, &action, &options)?),
            C::Messages { switch } => {
                if switch == "on" && !self.lab()?.keeps_messages()? {
                    return usage(
                        "the broker keeps no messages; start it with klamm.messages.keep=true",
                    );
                }
                self.shows_messages = switch == "on";
                None
            }
            C::Sleep { duration } => {
                tokio::time::sleep(duration).await;
                None
            }
            C::Save { file } => Some(self.save(&file)?),
            C::Quit => None,
        };
        Ok(Vec::from_iter(line))
    }

    pub async fn create_topic(&mut self, topic: &NewTopic) -> Result<String, Failure> {
        let (verb, found) = match self.client.create(topic.definition()).await {
            Err(it) if it.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {
                ("found", self.client.topic(&topic.name).await?)
            }
            // As a refusal, it would pass for an outcome.
            created => ("created", created.map_err(|it| Failure::Other(it.into()))?),
        };
        self.topics.insert(topic.name.clone());
        Ok(format!(
            "{verb} {} with {}",
            topic.name,
            counted(found.partitions.len(), "partition")
        ))
    }

    /// `orders`, `orders-1`, `orders:1` or `orders:all`. Also tells whether it is the last.
    pub(super) async fn partitions_at(
        &mut self,
        place: &str,
    ) -> Result<(Vec<TopicPartition>, bool), Failure> {
        let find = async |name: &str| match self.client.topic(&name.into()).await {
            Err(Failure::NoTopic(_)) => Ok(None),
            found => found
                .map(|it| Some(partitions_in(&it)))
                .map_err(|it| Failure::Other(it.into())),
        };
        let (mut name, mut index) = place
            .split_once(':')
            .map_or((place, None), |(name, it)| (name, Some(it)));
        let mut found = find(name).await?;
        if found.is_none()
            && index.is_none()
            && let Some((topic, number)) = place.rsplit_once('-')
            && number.parse::<u32>().is_ok()
        {
            (found, name, index) = (find(topic).await?, topic, Some(number));
        }
        let Some(all) = found else {
            return usage(format!(
                "there is no topic {name:?}; `topic {name}` creates it"
            ));
        };
        self.topics.insert(name.into());
        match index.map(|it| (it, it.parse())) {
            None => Ok((all, false)),
            Some(("all" | "*", _)) => Ok((all, true)),
            Some((_, Ok(index))) => {
                Failure::check_partition(&name.into(), index, all.len())?;
                Ok((vec![TopicPartition::new(name, index)], false))
            }
            Some((other, Err(_))) => usage(format!(
                "{other:?} is neither a partition's number nor `all`"
            )),
        }
    }

    async fn given_offsets(
        &mut self,
        group: String,
        place: &str,
        offset: Offset,
    ) -> Result<(Text, Offsets), Failure> {
        match self.partitions_at(place).await? {
            (partitions, false) if partitions.len() > 1 => {
                usage(format!("name a partition, such as {place}-0"))
            }
            (partitions, _) => Ok((
                group.into(),
                partitions.into_iter().map(|it| (it, offset)).collect(),
            )),
        }
    }

    pub(super) fn producer(&mut self, name: &str) -> Result<&mut Producer, Failure> {
        let unknown = || {
            Failure::Usage(format!(
                "there is no producer {name:?}; `init {name}` makes one"
            ))
        };
        self.producers.get_mut(name).ok_or_else(unknown)
    }

    fn consumer(&mut self, name: &str) -> Result<&mut Consumer, Failure> {
        let unknown = || {
            Failure::Usage(format!(
                "there is no consumer {name:?}; `consumer {name} TOPIC` makes one"
            ))
        };
        self.consumers.get_mut(name).ok_or_else(unknown)
    }

    fn check_name_is_free(&self, name: &str) -> Result<(), Failure> {
        match self.producers.contains_key(name) || self.consumers.contains_key(name) {
            true => usage(format!("the name {name:?} is taken")),
            false if name.is_empty() || name.len() > 255 => usage("a name has 1 to 255 bytes"),
            false => Ok(()),
        }
    }

    /// Names a producer. One that has the name already keeps what is not given anew.
    fn define(&mut self, new: NewProducer) -> Result<String, Failure> {
        let NewProducer {
            name, mut options, ..
        } = new;
        let mut id = (new.plain.then(String::new))
            .or(new.transactional_id)
            .or(new.id_as_flag);
        match self.producers.get(&name) {
            Some(old) => {
                id = id.or(Some(old.transactional_id.to_string()));
                options = options.or(&old.options);
            }
            None => self.check_name_is_free(&name)?,
        }
        self.add_producer(&name, id.as_deref().unwrap_or(&name), options)?;
        Ok(name)
    }

    pub(super) fn add_producer(
        &mut self,
        name: &str,
        id: &str,
        options: TransactionArguments,
    ) -> Result<(), Failure> {
        if id.len() > i16::MAX as usize {
            return usage("a transactional id has at most 32767 bytes");
        }
        let mut cluster = self.client.cluster().clone();
        if self.lab.is_some() {
            cluster.patience = LAB_PATIENCE;
        }
        let client: Client = cluster.client(name, self.client.protocol);
        self.producers
            .insert(name.into(), Producer::new(name, id, options, client)?);
        Ok(())
    }

    fn init(&mut self, name: &str) -> Result<(), Failure> {
        let producer = self.producer(name)?;
        producer.init()?;
        let id = producer.transactional_id.clone();
        if !id.is_empty() {
            self.observer.watch_transaction(&id);
        }
        Ok(())
    }

    fn fence(&mut self, old_name: &str, name: Option<String>) -> Result<(), Failure> {
        let old = self.producer(old_name)?;
        let (id, options) = (old.transactional_id.clone(), old.options.clone());
        if id.is_empty() {
            return usage(format!(
                "{old_name} is plain, and has no transactional id to lose"
            ));
        }
        let mut numbered = (2..=u16::MAX).map(|number| format!("{old_name}{number}"));
        let name = name.or_else(|| numbered.find(|it| self.check_name_is_free(it).is_ok()));
        let name = name.unwrap_or_default();
        self.check_name_is_free(&name)?;
        self.add_producer(&name, &id, options)?;
        self.init(&name)
    }

    async fn add_consumer(&mut self, new: NewConsumer) -> Result<String, Failure> {
        let NewConsumer { name, group, .. } = new;
        if !self.consumers.contains_key(&name) {
            self.check_name_is_free(&name)?;
        }
        let mut partitions = Vec::new();
        for place in &new.topics {
            partitions.extend(self.partitions_at(place).await?.0);
        }
        partitions.sort();
        partitions.dedup();
        self.observer.watch_partitions(&partitions).await?;
        let isolation = Isolation::from_level(i8::from(!new.uncommitted));
        let start = group.as_ref().map_or("the start".into(), |it| {
            format!("the offsets of the group {it}")
        });
        let line = format!(
            "{name} is a {isolation} consumer of {}, from {start}",
            counted(partitions.len(), "partition")
        );
        let consumer = Consumer {
            client: self.client.cluster().client(&name, self.client.protocol),
            name: name.clone(),
            partitions,
            isolation,
            group,
            positions: None,
        };
        self.consumers.insert(name, consumer);
        Ok(line)
    }

    async fn tables(&mut self) -> Vec<String> {
        self.observer.ending().await;
        let producers = self.producers.values().map(|it| {
            let id = Some(&it.transactional_id).filter(|it| !it.is_empty());
            let mut row = vec![it.name.clone(), or_dash(id)];
            row.extend(it.beliefs());
            row.push(or_dash(self.observer.state_of(&it.transactional_id)));
            row
        });
        let tables = [
            table(
                "PRODUCER|TRANSACTIONAL ID|PROTOCOL|IDENTITY|STATE|THE COORDINATOR HAS",
                producers,
            ),
            table(
                "CONSUMER|ISOLATION|GROUP|PARTITIONS",
                self.consumers.values().map(Consumer::row),
            ),
            self.observer.partition_table(),
        ];
        let tables = tables.into_iter().filter(|it| it.len() > 1);
        let pauses = Vec::from_iter(self.pauses.iter().map(tell_pause));
        match Vec::from_iter(tables.chain(Some(pauses).filter(|it| !it.is_empty()))) {
            tables if tables.is_empty() => vec!["there is no producer or consumer yet".into()],
            tables => tables.join(&String::new()),
        }
    }
}
