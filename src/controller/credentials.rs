//! Setting and removing SCRAM credentials.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::shard::{Controller, MetadataShard};
use crate::metadata::records::RemoveUserScramCredentialRecord;
use crate::metadata::{MetadataError, Record, feature};
use crate::protocol::messages::alter_user_scram_credentials::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use crate::security::scram::{Hash, ITERATIONS};
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Text, Timestamp};

const EVENT: &str = "user.changed";
const CREDENTIALS_MAX: usize = 100_000;
const SALT_MAX_BYTES: usize = 1024;

/// The answer has one outcome for each change, in order.
#[derive(Debug, serde::Serialize)]
pub struct AlterCredentials {
    pub changes: Vec<CredentialChange>,
    /// The users for whom more changes were asked. As in Kafka, a fault in the first is told first.
    pub repeated: BTreeSet<Text>,
}

/// A change that has been checked, and its line for the log.
type Accepted = (Record, String);

pub enum CredentialChange {
    Remove(ScramCredentialDeletion),
    Set(ScramCredentialUpsertion),
}

impl CredentialChange {
    pub fn user(&self) -> &Text {
        match self {
            Self::Remove(it) => &it.name,
            Self::Set(it) => &it.name,
        }
    }
}

/// A salted password is as good as the password, so the debug log gets none.
impl std::fmt::Debug for CredentialChange {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.user().fmt(formatter)
    }
}

impl serde::Serialize for CredentialChange {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.user())
    }
}

impl Handle<AlterCredentials> for Controller {
    type Output = Vec<ApiResult<()>>;

    fn handle(&mut self, request: AlterCredentials, reply: Reply<Self::Output>, now: Timestamp) {
        self.operate(false, reply, now, |controller| {
            let alter = |change: CredentialChange| {
                let is_repeated = request.repeated.contains(change.user());
                let (record, line) = match change {
                    CredentialChange::Remove(it) => controller.removal(it),
                    CredentialChange::Set(it) => controller.upsertion(it),
                }?;
                if is_repeated {
                    let reason = "the request names this user twice";
                    return Err(ErrorCode::DUPLICATE_RESOURCE.because(reason));
                }
                controller.write(&[record], EVENT, line, now);
                Ok(())
            };
            Ok(request.changes.into_iter().map(alter).collect())
        });
    }
}

impl MetadataShard {
    /// Only where there is no credential at all, so that a restart undoes no administrator's change.
    pub(super) fn add_initial_users(&mut self, now: Timestamp) -> Result<(), MetadataError> {
        if self.head.credentials.iter().len() > 0 {
            return Ok(());
        }
        for user in &self.config.clone().scram_initial_users.0 {
            let hash = Hash::of(user.mechanism).expect("the setting takes only SCRAM");
            let (salt, iterations) = (self.rng.u128(..).to_be_bytes(), *ITERATIONS.start());
            let credential = ScramCredentialUpsertion {
                name: user.name.as_str().into(),
                mechanism: hash as i8,
                iterations,
                salt: Bytes::copy_from_slice(&salt),
                salted_password: hash.salted(user.password.reveal(), &salt, iterations),
            };
            let accepted = self.upsertion(credential);
            let (record, line) = accepted.map_err(MetadataError::InitialUser)?;
            self.write(&[record], EVENT, line, now);
        }
        Ok(())
    }

    fn upsertion(&self, given: ScramCredentialUpsertion) -> ApiResult<Accepted> {
        if self.head.feature_level(feature::METADATA) < feature::SCRAM_LEVEL {
            let reason = "SCRAM users need a metadata.version of 3.5 or later";
            return Err(ErrorCode::UNSUPPORTED_VERSION.because(reason));
        }
        let hash = check(&given.name, given.mechanism)?;
        let unacceptable = |reason: String| Err(ErrorCode::UNACCEPTABLE_CREDENTIAL.because(reason));
        if !ITERATIONS.contains(&given.iterations) {
            let (min, max) = ITERATIONS.into_inner();
            return unacceptable(format!("use from {min} to {max} iterations"));
        }
        if given.salted_password.is_empty() || given.salt.len() > SALT_MAX_BYTES {
            return unacceptable(format!(
                "give a salted password, and a salt of at most {SALT_MAX_BYTES} bytes"
            ));
        }
        let credentials = &self.head.credentials;
        let is_new = credentials.get(&given.name, given.mechanism).is_none();
        if is_new && credentials.iter().len() >= CREDENTIALS_MAX {
            let reason = format!("there are {CREDENTIALS_MAX} credentials already");
            return Err(ErrorCode::POLICY_VIOLATION.because(reason));
        }
        let line = format!("set the {} password of {:?}", hash.name(), given.name);
        let (salted, iterations) = (&given.salted_password, given.iterations);
        let credential = hash.credential(given.name, given.salt, salted, iterations);
        Ok((Record::Credential(credential), line))
    }

    fn removal(&self, given: ScramCredentialDeletion) -> ApiResult<Accepted> {
        let ScramCredentialDeletion { name, mechanism } = given;
        let hash = check(&name, mechanism)?.name();
        if self.head.credentials.get(&name, mechanism).is_none() {
            let reason = format!("the user has no {hash} password");
            return Err(ErrorCode::RESOURCE_NOT_FOUND.because(reason));
        }
        let line = format!("removed the {hash} password of {name:?}");
        let record = Record::RemoveCredential(RemoveUserScramCredentialRecord { name, mechanism });
        Ok((record, line))
    }
}

fn check(user: &str, mechanism: i8) -> ApiResult<Hash> {
    if user.is_empty() || user.len() > i16::MAX as usize {
        return Err(ErrorCode::UNACCEPTABLE_CREDENTIAL.because("a name takes 1 to 32,767 bytes"));
    }
    let unknown = format!("there is no SCRAM mechanism {mechanism}");
    Hash::from_code(mechanism).ok_or(ErrorCode::UNSUPPORTED_SASL_MECHANISM.because(unknown))
}
