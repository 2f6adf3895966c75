//! DescribeUserScramCredentials v0: users' mechanisms and iteration counts, and no salt or key.

use std::ops::RangeInclusive;

use super::common::take_repeated;
use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::metadata::Credentials;
use crate::protocol::messages::describe_user_scram_credentials::{
    CredentialInfo, DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
    DescribeUserScramCredentialsResult as Described,
};
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation, Text};

impl Api for DescribeUserScramCredentialsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const LISTENERS: Listeners = Listeners::Both;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Describe, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> Self::Response {
        let credentials = &broker.metadata().credentials;
        let mut users: Vec<Text> = self.users.into_iter().flatten().map(|it| it.name).collect();
        if users.is_empty() {
            users.extend(credentials.iter().map(|it| it.name.clone()));
            users.dedup();
        }
        let twice = ErrorCode::DUPLICATE_RESOURCE.because("the request names this user twice");
        let repeated = take_repeated(&mut users, Text::clone).into_iter();
        let repeated = repeated.map(|user| refused(user, twice.clone()));
        let described = users.into_iter().map(|user| describe(user, credentials));
        DescribeUserScramCredentialsResponse {
            error_message: Some(Text::default()),
            results: described.chain(repeated).collect(),
            ..Default::default()
        }
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> Self::Response {
        // Kafka leaves the names out.
        let users = self.users.iter().flatten();
        let results = users.map(|_| refused(Text::default(), error_code.into()));
        DescribeUserScramCredentialsResponse {
            error_code,
            results: results.collect(),
            ..Default::default()
        }
    }
}

fn describe(user: Text, credentials: &Credentials) -> Described {
    let infos = credentials.of_user(&user).map(|it| CredentialInfo {
        mechanism: it.mechanism,
        iterations: it.iterations,
    });
    let credential_infos: Vec<_> = infos.collect();
    if credential_infos.is_empty() {
        return refused(
            user,
            ErrorCode::RESOURCE_NOT_FOUND.because("there is no such user"),
        );
    }
    Described {
        user,
        error_code: ErrorCode::NONE,
        error_message: Some(Text::default()),
        credential_infos,
    }
}

fn refused(user: Text, refusal: ApiError) -> Described {
    Described {
        user,
        error_code: refusal.code,
        error_message: refusal.reason,
        credential_infos: Vec::new(),
    }
}
