//! Passes a client's request on to the controller, which checks the client's own permissions.

use std::collections::BTreeMap;
use std::net::IpAddr;

use bytes::Bytes;

use super::calls::{call_controller, member};
use crate::broker::node::Broker;
use crate::protocol::messages::create_topics::{
    CreatableTopic, CreatableTopicResult, CreateTopicsRequest, CreateTopicsResponse,
};
use crate::protocol::messages::envelope::{DefaultPrincipalData, EnvelopeRequest};
use crate::protocol::{Layout, Writer, decode_response, encode_request};
use crate::types::{ApiError, ApiResult, Client, ErrorCode, Principal};

/// Kafka's admin clients give a request 30 s, and must learn why it takes that long.
const FORWARD_MAX_MS: i64 = 25_000;
/// A request with a shorter timeout still outlasts the election of a controller.
const FORWARD_MIN_MS: i64 = 1000;
/// A client that asks for a topic which is being created is then told to ask again.
const CREATION_LIMIT_MS: i64 = 2000;
const CREATE_TOPICS_VERSION: i16 = 7;

/// The client on whose behalf a request is sent.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub client: &'a Client,
    pub principal: &'a Principal,
}

/// `frame` is the request's header and body, and the reply has a header too. `timeout_ms` is how
/// long the client waits.
pub async fn forward(
    broker: &impl Broker,
    frame: Bytes,
    sender: Sender<'_>,
    timeout_ms: Option<i32>,
) -> ApiResult<Bytes> {
    let (principal_type, name) = sender
        .principal
        .as_str()
        .split_once(':')
        .unwrap_or_default();
    let mut principal = Writer::new(Layout::new(0, 0));
    principal.write(&DefaultPrincipalData {
        principal_type: principal_type.into(),
        name: name.into(),
        ..Default::default()
    });
    let request = EnvelopeRequest {
        request_data: frame,
        request_principal: Some(principal.into_plain_bytes()),
        client_host_address: match sender.client.address.ip() {
            IpAddr::V4(ip) => Bytes::copy_from_slice(&ip.octets()),
            IpAddr::V6(ip) => Bytes::copy_from_slice(&ip.octets()),
        },
    };
    let sent = async {
        let mut connection = member(broker).forwarding.lock().await;
        call_controller(broker, &mut connection, &request, 0..=0, |it| it.error_code).await
    };
    let limit_ms = (timeout_ms.filter(|it| *it > 0)).map_or(FORWARD_MAX_MS, |it| {
        (i64::from(it) * 19 / 20).clamp(FORWARD_MIN_MS, FORWARD_MAX_MS)
    });
    let response = broker.within(limit_ms, sent).await.ok_or_else(|| {
        ErrorCode::REQUEST_TIMED_OUT.because(format!(
            "no active controller has answered in {limit_ms} ms, and the change may still be made; \
             a quorum needs a majority of its voters"
        ))
    })?;
    match (response.error_code, response.response_data) {
        (ErrorCode::NONE, Some(reply)) => Ok(reply),
        (ErrorCode::UNSUPPORTED_VERSION, _) => Err(ErrorCode::UNSUPPORTED_VERSION.into()),
        // The fault is between the nodes, and a client would take the code for its own.
        (code, _) => {
            let event = "peer.failed";
            tracing::warn!(
                actor = "broker",
                event,
                "the controller refused Envelope with {code}"
            );
            Err(ErrorCode::UNKNOWN_SERVER_ERROR.into())
        }
    }
}

/// Returns once the image has the topics that were created, or that exist already.
pub async fn forward_creation(
    broker: &impl Broker,
    topics: Vec<CreatableTopic>,
    sender: Option<Sender<'_>>,
) -> ApiResult<Vec<ApiResult<()>>> {
    let request = CreateTopicsRequest {
        topics,
        timeout_ms: broker.config().request_timeout_ms,
        validate_only: false,
    };
    let create = async {
        let results = send_creation(broker, &request, sender).await?.topics;
        let mut outcomes = BTreeMap::new();
        for CreatableTopicResult {
            name,
            error_code: code,
            error_message: reason,
            ..
        } in results
        {
            let refusal = ApiError { code, reason };
            if [ErrorCode::NONE, ErrorCode::TOPIC_ALREADY_EXISTS].contains(&code) {
                broker.await_metadata(|it| it.topic(&name).is_some()).await;
            } else {
                let line = format!("the controller refused to create {name} with {refusal}");
                tracing::warn!(actor = "broker", event = "creation.refused", "{line}");
            }
            outcomes.insert(
                name,
                if code.is_error() {
                    Err(refusal)
                } else {
                    Ok(())
                },
            );
        }
        request
            .topics
            .iter()
            .map(|it| outcomes.get(&it.name).cloned())
            .collect()
    };
    let outcomes = broker.within(CREATION_LIMIT_MS, create).await.flatten();
    outcomes.ok_or_else(|| ErrorCode::REQUEST_TIMED_OUT.because("the controller has not answered"))
}

async fn send_creation(
    broker: &impl Broker,
    request: &CreateTopicsRequest,
    sender: Option<Sender<'_>>,
) -> Option<CreateTopicsResponse> {
    let Some(sender) = sender else {
        let mut connection = member(broker).forwarding.lock().await;
        let error_of = |it: &CreateTopicsResponse| {
            it.topics
                .first()
                .map(|it| it.error_code)
                .unwrap_or_default()
        };
        return Some(call_controller(broker, &mut connection, request, 5..=7, error_of).await);
    };
    let frame = encode_request(request, CREATE_TOPICS_VERSION, 0, &sender.client.id);
    let reply = forward(broker, frame.into_bytes().ok()?.slice(4..), sender, None).await;
    let decoded = decode_response::<CreateTopicsRequest>(reply.ok()?, CREATE_TOPICS_VERSION);
    decoded.ok().map(|(_, response)| response)
}
