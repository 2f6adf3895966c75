use bytes::Bytes;

use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(AlterUserScramCredentials: AlterUserScramCredentialsRequest => AlterUserScramCredentialsResponse, flexible since 0);

wire! {
    pub struct AlterUserScramCredentialsRequest {
        deletions: Vec<ScramCredentialDeletion>,
        upsertions: Vec<ScramCredentialUpsertion>,
    }

    pub struct ScramCredentialDeletion {
        name: Text,
        mechanism: i8,
    }

    pub struct ScramCredentialUpsertion {
        name: Text,
        mechanism: i8,
        iterations: i32,
        salt: Bytes,
        salted_password: Bytes,
    }

    pub struct AlterUserScramCredentialsResponse {
        throttle_time_ms: i32,
        results: Vec<AlterUserScramCredentialsResult>,
    }

    pub struct AlterUserScramCredentialsResult {
        user: Text,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
