//! The way from the listener's thread to the actors, whose broker cannot leave its own.

use tokio::sync::{mpsc, oneshot};

use crate::actors::ActorBroker;
use crate::broker::Broker;

type RemoteCall = Box<dyn FnOnce(&ActorBroker) + Send>;

/// The queue is bounded by the listener's connections, since each waits for its errand.
pub struct Remote(mpsc::UnboundedSender<RemoteCall>);

impl Remote {
    pub fn to(broker: &ActorBroker) -> Self {
        let (sender, mut errands) = mpsc::unbounded_channel::<RemoteCall>();
        let owned = broker.clone();
        broker.spawn_as("http", async move {
            while let Some(errand) = errands.recv().await {
                errand(&owned);
            }
        });
        Self(sender)
    }

    /// Runs `task` on the actors' thread.
    pub async fn run<T: Send + 'static>(
        &self,
        task: impl AsyncFnOnce(&ActorBroker) -> T + Send + 'static,
    ) -> T {
        let (sender, output) = oneshot::channel();
        let _ = self.0.send(Box::new(|broker| {
            let owned = broker.clone();
            broker.spawn(async move { drop(sender.send(task(&owned).await)) });
        }));
        match output.await {
            Ok(output) => output,
            // The actors are gone, so the listener is about to stop.
            Err(_) => std::future::pending().await,
        }
    }
}
