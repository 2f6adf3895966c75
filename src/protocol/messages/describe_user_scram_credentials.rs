use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(DescribeUserScramCredentials: DescribeUserScramCredentialsRequest => DescribeUserScramCredentialsResponse, flexible since 0);

wire! {
    pub struct DescribeUserScramCredentialsRequest {
        users: Option<Vec<UserName>>,
    }

    pub struct UserName {
        name: Text,
    }

    pub struct DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        results: Vec<DescribeUserScramCredentialsResult>,
    }

    pub struct DescribeUserScramCredentialsResult {
        user: Text,
        error_code: ErrorCode,
        error_message: Option<Text>,
        credential_infos: Vec<CredentialInfo>,
    }

    pub struct CredentialInfo {
        mechanism: i8,
        iterations: i32,
    }
}
