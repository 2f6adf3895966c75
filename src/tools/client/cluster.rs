//! What all clients of one cluster share.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::REQUEST_TIMEOUT;
use crate::network::{ClientError, Connection};
use crate::security::ClientSecurity;
use crate::types::{Text, TxnProtocol};

#[derive(Clone)]
pub struct Cluster {
    addresses: Rc<RefCell<Addresses>>,
    /// How long one request is retried.
    pub patience: Duration,
    security: ClientSecurity,
}

struct Addresses {
    bootstrap: Vec<String>,
    /// The other brokers of the latest metadata, for when those are gone.
    learned: Vec<String>,
}

impl Cluster {
    pub fn new(bootstrap: Vec<String>, patience: Duration) -> Self {
        let learned = Vec::new();
        Self {
            addresses: Rc::new(Addresses { bootstrap, learned }.into()),
            patience,
            security: ClientSecurity::default(),
        }
    }

    pub fn with_security(self, security: ClientSecurity) -> Self {
        Self { security, ..self }
    }

    /// A temporary broker comes back on another port.
    pub fn move_to(&self, bootstrap: Vec<String>) {
        let learned = Vec::new();
        self.addresses.replace(Addresses { bootstrap, learned });
    }

    pub(super) fn learn_brokers(&self, brokers: impl Iterator<Item = String>) {
        let addresses = &mut *self.addresses.borrow_mut();
        addresses.learned = brokers
            .filter(|it| !addresses.bootstrap.contains(it))
            .collect();
    }

    /// Each address in turn, from the first that was given.
    pub fn address(&self, turn: usize) -> String {
        let Addresses { bootstrap, learned } = &*self.addresses.borrow();
        let place = turn % (bootstrap.len() + learned.len()).max(1);
        let mut all = bootstrap.iter().chain(learned);
        all.nth(place).cloned().unwrap_or_default()
    }

    /// Does not retry, so that a wrong address is reported at once. The address that answers is
    /// the first from then on.
    pub async fn newest_protocol(&self) -> Result<TxnProtocol, ClientError> {
        let mut failure = ClientError::Fatal("there is no bootstrap address".into());
        let addresses = self.addresses.borrow().bootstrap.clone();
        for (place, address) in addresses.iter().enumerate() {
            match self.connect(address, "klamm".into()).await {
                Ok(connection) => {
                    self.addresses.borrow_mut().bootstrap.rotate_left(place);
                    return Ok(connection.newest_protocol());
                }
                // A refusal says more than a later address's silence.
                Err(_) if matches!(failure, ClientError::NotAdmitted { .. }) => {}
                Err(latest) => failure = latest,
            }
        }
        Err(failure)
    }

    pub(super) fn request_timeout(&self) -> Duration {
        REQUEST_TIMEOUT.min(self.patience)
    }

    pub(super) async fn connect(
        &self,
        address: &str,
        client_id: Text,
    ) -> Result<Connection, ClientError> {
        let timeout = self.request_timeout();
        Connection::open(address, "klamm", client_id, timeout, &self.security).await
    }
}
