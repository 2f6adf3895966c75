//! AlterUserScramCredentials v0: one change for each user. The reply comes once it is in effect.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::common::ask_for_each;
use crate::api::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::controller::{AlterCredentials, CredentialChange};
use crate::protocol::messages::alter_user_scram_credentials::*;
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, Text};

impl Api for AlterUserScramCredentialsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const IS_FOR_CONTROLLER: bool = true;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Alter, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> Self::Response {
        let removed = self.deletions.into_iter().map(CredentialChange::Remove);
        let set = self.upsertions.into_iter().map(CredentialChange::Set);
        let mut seen = BTreeSet::new();
        let (changes, later): (Vec<_>, Vec<_>) =
            (removed.chain(set)).partition(|change| seen.insert(change.user().clone()));
        let repeated = later.iter().map(|it| it.user().clone()).collect();
        let users: Vec<Text> = changes.iter().map(|it| it.user().clone()).collect();
        let outcomes =
            ask_for_each(broker, users.len(), AlterCredentials { changes, repeated }).await;
        response(users.into_iter().zip(outcomes))
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        let users = self.deletions.iter().map(|it| &it.name);
        let users: BTreeSet<_> = users
            .chain(self.upsertions.iter().map(|it| &it.name))
            .collect();
        response(
            users
                .into_iter()
                .map(|user| (user.clone(), Err(context.refusal(code)))),
        )
    }
}

fn response(
    outcomes: impl Iterator<Item = (Text, ApiResult<()>)>,
) -> AlterUserScramCredentialsResponse {
    let result = |(user, outcome)| {
        let (error_code, error_message) = error_fields(&outcome);
        AlterUserScramCredentialsResult {
            user,
            error_code,
            error_message,
        }
    };
    AlterUserScramCredentialsResponse {
        throttle_time_ms: 0,
        results: outcomes.map(result).collect(),
    }
}
