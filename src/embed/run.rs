//! One life of an embedded broker, from a start to a stop or a crash.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use tokio_util::sync::CancellationToken;

use super::Error;
use super::witness::Witness;
use crate::config::Config;
use crate::faults::Faults;
use crate::server::{Addresses, Host, Server, StartError, new_system};

/// Many brokers share the descriptors of one process, whose limit may be as low as 256.
const OPEN_LOGS_MAX: usize = 32;

pub struct Run {
    pub addresses: Addresses,
    pub faults: Arc<Faults>,
    pub witness: Arc<Witness>,
    orders: Orders,
    thread: Option<JoinHandle<()>>,
}

pub enum Ending {
    Stop,
    Crash,
}

#[derive(Clone, Default)]
struct Orders {
    stop: CancellationToken,
    crash: CancellationToken,
}

type Started = (Addresses, Arc<Faults>);

impl Run {
    pub fn start(config: Config) -> Result<Self, Error> {
        let (witness, orders) = (Arc::new(Witness::default()), Orders::default());
        let (report, started) = mpsc::channel();
        let live = {
            let (witness, orders) = (witness.clone(), orders.clone());
            move || {
                let outcome = serve(config, &witness, &orders, |it| drop(report.send(Ok(it))));
                witness.note_down();
                if let Err(problem) = outcome {
                    let _ = report.send(Err(Error::new(problem)));
                }
            }
        };
        let thread = std::thread::Builder::new().name("klamm".into()).spawn(live);
        let thread =
            thread.map_err(|error| Error::new(format!("cannot start a thread: {error}")))?;
        let panicked = |_| Err(Error::new("an invariant broke while the broker started"));
        match started.recv().unwrap_or_else(panicked) {
            Ok((addresses, faults)) => Ok(Self {
                addresses,
                faults,
                witness,
                orders,
                thread: Some(thread),
            }),
            Err(problem) => {
                let _ = thread.join();
                Err(problem)
            }
        }
    }

    /// Returns once the ports are closed and the directories unlocked.
    pub fn end(&mut self, ending: Ending) {
        match ending {
            Ending::Stop => self.orders.stop.cancel(),
            Ending::Crash => self.orders.crash.cancel(),
        }
        if let Some(thread) = self.thread.take() {
            // A panic there has been printed, and a second one in a drop would abort the process.
            let _ = thread.join();
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.end(Ending::Crash);
    }
}

/// On return the system is dropped, and with it every actor, socket, file and thread of the pool.
/// That alone is a crash.
fn serve(
    config: Config,
    witness: &Arc<Witness>,
    orders: &Orders,
    on_start: impl FnOnce(Started),
) -> Result<(), StartError> {
    let crash = orders.crash.clone();
    let host = Host {
        crash: Box::new(move || crash.cancel()),
        observer: Some(witness.clone()),
        open_logs_max: OPEN_LOGS_MAX,
    };
    new_system()?.block_on(async {
        let server = Server::start(config, host).await?;
        server.announce();
        on_start((server.addresses.clone(), server.faults()));
        tokio::select! {
            biased;
            () = orders.crash.cancelled() => {}
            () = async {
                orders.stop.run_until_cancelled(server.failure()).await;
                server.stop().await;
            } => {}
        }
        Ok(())
    })
}
