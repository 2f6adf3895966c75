//! A named producer. Each of its steps is a task, since a pause or a crash can hold the reply.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::{JoinHandle, spawn_local};

use super::command::Send;
use crate::tools::cli::inspect::print;
use crate::tools::client::{
    Client, Failure, Offsets, Partitioner, TransactionArguments, TxnProducer,
};
use crate::tools::running::counted;
use crate::types::{Text, TopicPartition, TxnResult};

pub struct Producer {
    pub name: String,
    /// Empty for a plain producer.
    pub transactional_id: Text,
    pub options: TransactionArguments,
    state: Arc<Mutex<State>>,
    pub task: Option<Task>,
    partitioners: HashMap<Vec<TopicPartition>, Partitioner>,
}

pub struct Task {
    pub verb: &'static str,
    pub handle: JoinHandle<Result<String, Failure>>,
}

struct State {
    inner: TxnProducer,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    New,
    Ready,
    /// Only the client knows.
    Begun,
    Open,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

impl Producer {
    pub fn new(
        name: &str,
        id: &str,
        options: TransactionArguments,
        client: Client,
    ) -> Result<Self, Failure> {
        let inner = options.producer(client, id, true)?;
        Ok(Self {
            name: name.into(),
            transactional_id: id.into(),
            options,
            state: Mutex::new(State {
                inner,
                phase: Phase::New,
            })
            .into(),
            task: None,
            partitioners: HashMap::new(),
        })
    }

    /// What the producer itself believes: its protocol, its id and epoch, and where it stands.
    pub fn beliefs(&self) -> [String; 3] {
        let Ok(state) = self.state.try_lock() else {
            let verb = self.task.as_ref().map_or("", |it| it.verb);
            return ["-".into(), "-".into(), format!("waits in {verb}")];
        };
        let phase = match state.phase {
            Phase::New => "needs init",
            Phase::Ready => "ready",
            Phase::Begun | Phase::Open => "in a transaction",
        };
        let identity = (state.phase > Phase::New).then_some(state.inner.identity);
        let protocol = format!("{:?}", state.inner.client.protocol);
        [protocol, print::or_dash(identity), phase.into()]
    }

    pub fn has_open_transaction(&self) -> bool {
        self.state
            .try_lock()
            .is_ok_and(|it| it.phase == Phase::Open)
    }

    fn lock(&self, needed: Phase) -> Result<OwnedMutexGuard<State>, Failure> {
        let name = &self.name;
        let problem = match (self.state.clone().try_lock_owned(), &self.task) {
            (_, Some(Task { verb, .. })) => {
                format!("{name} still waits for the reply to its {verb}")
            }
            (Err(_), None) => format!("{name} is busy"),
            (Ok(state), None) if state.phase >= needed => return Ok(state),
            (Ok(state), None) if state.phase == Phase::New => {
                format!("{name} needs `init {name}` first")
            }
            _ if self.transactional_id.is_empty() => {
                format!("{name} is plain, and has no transactions")
            }
            _ => format!("{name} has no transaction; `begin {name}` starts one"),
        };
        Err(Failure::Usage(problem))
    }

    fn start(
        &mut self,
        verb: &'static str,
        work: impl Future<Output = Result<String, Failure>> + 'static,
    ) {
        let handle = spawn_local(work);
        self.task = Some(Task { verb, handle });
    }

    pub fn init(&mut self) -> Result<(), Failure> {
        let (mut state, name) = (self.lock(Phase::New)?, self.name.clone());
        self.start("init", async move {
            state.inner.init().await?;
            state.phase = Phase::Ready;
            let it = &state.inner;
            Ok(match it.is_transactional() {
                true => format!(
                    "{name} holds the transactional id {} as {}, under protocol {:?}",
                    it.transactional_id, it.identity, it.client.protocol
                ),
                false => format!("{name} is {}, with no transactions", it.identity),
            })
        });
        Ok(())
    }

    pub fn begin(&mut self) -> Result<String, Failure> {
        let needed = if self.transactional_id.is_empty() {
            Phase::Begun
        } else {
            Phase::Ready
        };
        let (mut state, name) = (self.lock(needed)?, &self.name);
        if state.phase > Phase::Ready {
            return Err(Failure::Usage(format!(
                "{name} is in a transaction; commit or abort it first"
            )));
        }
        state.phase = Phase::Begun;
        Ok(format!(
            "{name} has begun; the broker hears of it only with the first write"
        ))
    }

    /// With `to_each`, every value goes to each of the partitions, and otherwise to one.
    pub fn send(
        &mut self,
        send: Send,
        partitions: Vec<TopicPartition>,
        to_each: bool,
    ) -> Result<(), Failure> {
        let is_plain = self.transactional_id.is_empty();
        let mut state = self.lock(if is_plain { Phase::Ready } else { Phase::Begun })?;
        let Send { key, values, .. } = send;
        let count = partitions.len();
        let partitioner = self.partitioners.entry(partitions.clone());
        let partitioner = partitioner.or_insert_with(|| Partitioner::round_robin(count));
        let mut shares: BTreeMap<TopicPartition, Vec<Rc<str>>> = BTreeMap::new();
        for value in values.into_iter().map(Rc::<str>::from) {
            let chosen = match to_each {
                true => &partitions[..],
                false => {
                    &partitions[partitioner.choose(key.as_deref().map(str::as_bytes), 0) as usize..]
                        [..1]
                }
            };
            chosen
                .iter()
                .for_each(|it| shares.entry(it.clone()).or_default().push(value.clone()));
        }
        let name = self.name.clone();
        self.start("send", async move {
            state
                .inner
                .prepare_writes(&Vec::from_iter(shares.keys().cloned()))
                .await?;
            state.phase = if is_plain { Phase::Ready } else { Phase::Open };
            let key = key.as_deref().map(str::as_bytes);
            let writes = Vec::from_iter(shares.iter().map(|(partition, values)| {
                (state.inner).batch(partition, |batch| {
                    values
                        .iter()
                        .for_each(|it| batch.push(key, Some(it.as_bytes())))
                })
            }));
            let mut outcomes = state.inner.send_each(&writes).await?;
            let (mut places, mut failure) = (Vec::new(), Ok(()));
            for write @ (partition, _) in &writes {
                match outcomes
                    .remove(partition)
                    .expect("each write has an outcome")
                {
                    Ok(offset) => places.push(format!("{partition} at offset {offset}")),
                    Err(it) => {
                        state.inner.take_back(write);
                        failure =
                            Failure::check(format!("send to {partition}"), it.code, it.reason);
                    }
                }
            }
            let records = counted(shares.values().map(Vec::len).sum(), "record");
            failure.map(|()| format!("{name} has sent {records}: {}", print::list(&places)))
        });
        Ok(())
    }

    pub fn send_offsets(&mut self, group: Text, offsets: Offsets) -> Result<(), Failure> {
        let (mut state, name) = (self.lock(Phase::Begun)?, self.name.clone());
        self.start("offsets", async move {
            state.phase = Phase::Open;
            state.inner.send_offsets(&group, &offsets).await?;
            Ok(format!(
                "{name} has added offsets of the group {group}: {}",
                list_offsets(&offsets)
            ))
        });
        Ok(())
    }

    pub fn end(&mut self, result: TxnResult) -> Result<(), Failure> {
        let (mut state, name) = (self.lock(Phase::Begun)?, self.name.clone());
        let (verb, done) = match result {
            TxnResult::Commit => ("commit", "committed"),
            TxnResult::Abort => ("abort", "aborted"),
        };
        self.start(verb, async move {
            if state.phase == Phase::Begun {
                state.phase = Phase::Ready;
                return Ok(format!("{name} has written nothing, so it sends no EndTxn"));
            }
            let before = state.inner.identity;
            state.inner.end(result).await?;
            state.phase = Phase::Ready;
            Ok(match state.inner.identity {
                same if same == before => format!("{name} has {done}"),
                new => format!("{name} has {done}, and goes on as {new}"),
            })
        });
        Ok(())
    }
}

pub fn list_offsets(offsets: &Offsets) -> String {
    print::list(&Vec::from_iter(
        offsets
            .iter()
            .map(|(it, offset)| format!("{it} at {offset}")),
    ))
}
