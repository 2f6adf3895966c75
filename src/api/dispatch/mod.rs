//! From a frame to its handler, and back to a frame. The table of served APIs is here.

mod by_partition;
pub(super) mod close_reason;
mod faults;
mod forwarding;
mod refusals;
pub(super) mod session;
mod timeline;

use std::net::SocketAddr;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use self::by_partition::Fail;
use self::close_reason::CloseReason;
use self::faults::Watched;
use self::timeline::{may_hold_secrets, report_reply, report_request};
use super::cluster::api_versions;
use super::meter::{Meter, Mute};
use super::records::produce;
use crate::api::{Api, Context, Endpoint, ServedApis};
use crate::broker::Broker;
use crate::config::Config;
use crate::metadata::quotas::Quota;
use crate::protocol::messages::produce::ProduceRequest;
use crate::protocol::{
    Encoded, Reader, Request, RequestHeader, Schema, Wire, encode_response, messages,
};
use crate::security::Access;
use crate::types::{ApiKey, Client, ErrorCode, Principal};

/// An API whose reply has a result for each partition also names how a fault rule fails one.
macro_rules! serve_apis {
    (kafka { $($module:ident::$request:ident $(=> $fail:expr)?,)* } own { $($own:tt)* }) => {
        serve_apis! { $($module::$request $(=> $fail)?,)* $($own)* }

        /// Every served version of every message, against the `kafka-protocol` crate.
        #[cfg(test)]
        mod codec_tests {
            use super::{Api, messages};

            $(#[test]
            fn $module() {
                type Ours = messages::$module::$request;
                type Theirs = kafka_protocol::messages::$request;
                crate::protocol::testing::check_api::<Ours, Theirs>(Ours::VERSIONS);
            })*
        }
    };
    ($($module:ident::$request:ident $(=> $fail:expr)?,)*) => {
        pub const SERVED: ServedApis = ServedApis(&[
            $((
                messages::$module::$request::KEY,
                messages::$module::$request::VERSIONS,
                messages::$module::$request::LISTENERS,
            ),)*
        ]);

        /// For `klamm decode`, which reads what the broker can.
        pub fn schema_of(key: ApiKey) -> Option<Schema> {
            let mut schema = match key {
                $(messages::$module::$request::KEY => {
                    Schema::of::<messages::$module::$request>(messages::$module::$request::VERSIONS)
                })*
                _ => return None,
            };
            if key == ApiKey::Produce {
                schema.versions = produce::LOWEST_USABLE_VERSION..=*schema.versions.end();
            }
            Some(schema)
        }

        impl Incoming {
            fn is_for_controller(&self) -> bool {
                $(self.key == messages::$module::$request::KEY
                    && messages::$module::$request::IS_FOR_CONTROLLER)||*
            }

            fn handle<'a>(self, broker: &'a impl Broker) -> LocalBoxFuture<'a, Response> {
                match self.key {
                    $(messages::$module::$request::KEY => {
                        let fail = None$(.or(Some($fail)))?;
                        Box::pin(self.serve::<messages::$module::$request>(broker, fail))
                    })*
                    _ => unreachable!("only a served API is accepted"),
                }
            }
        }

        #[cfg(test)]
        pub fn visit_apis(config: &Config, visitor: &mut impl ApiVisitor) {
            $(if messages::$module::$request::LISTENERS.include(config) {
                visitor.visit::<messages::$module::$request>();
            })*
        }
    };
}

/// For a test that must hold of every API of a node, also of those still to come.
#[cfg(test)]
pub trait ApiVisitor {
    fn visit<R: Api + crate::protocol::testing::Arbitrary>(&mut self);
}

serve_apis! {
    kafka {
        add_offsets_to_txn::AddOffsetsToTxnRequest,
        add_partitions_to_txn::AddPartitionsToTxnRequest => by_partition::ADD_PARTITIONS_TO_TXN,
        add_raft_voter::AddRaftVoterRequest,
        allocate_producer_ids::AllocateProducerIdsRequest,
        alter_client_quotas::AlterClientQuotasRequest,
        alter_configs::AlterConfigsRequest,
        alter_partition::AlterPartitionRequest,
        alter_partition_reassignments::AlterPartitionReassignmentsRequest => by_partition::ALTER_PARTITION_REASSIGNMENTS,
        alter_share_group_offsets::AlterShareGroupOffsetsRequest,
        alter_user_scram_credentials::AlterUserScramCredentialsRequest,
        api_versions::ApiVersionsRequest,
        assign_replicas_to_dirs::AssignReplicasToDirsRequest,
        broker_heartbeat::BrokerHeartbeatRequest,
        broker_registration::BrokerRegistrationRequest,
        consumer_group_describe::ConsumerGroupDescribeRequest,
        consumer_group_heartbeat::ConsumerGroupHeartbeatRequest,
        create_acls::CreateAclsRequest,
        create_partitions::CreatePartitionsRequest,
        create_topics::CreateTopicsRequest,
        delete_acls::DeleteAclsRequest,
        delete_groups::DeleteGroupsRequest,
        delete_records::DeleteRecordsRequest => by_partition::DELETE_RECORDS,
        delete_share_group_offsets::DeleteShareGroupOffsetsRequest,
        delete_share_group_state::DeleteShareGroupStateRequest,
        delete_topics::DeleteTopicsRequest,
        describe_acls::DescribeAclsRequest,
        describe_client_quotas::DescribeClientQuotasRequest,
        describe_cluster::DescribeClusterRequest,
        describe_configs::DescribeConfigsRequest,
        describe_groups::DescribeGroupsRequest,
        describe_log_dirs::DescribeLogDirsRequest,
        describe_producers::DescribeProducersRequest => by_partition::DESCRIBE_PRODUCERS,
        describe_quorum::DescribeQuorumRequest,
        describe_topic_partitions::DescribeTopicPartitionsRequest => by_partition::DESCRIBE_TOPIC_PARTITIONS,
        describe_transactions::DescribeTransactionsRequest,
        describe_user_scram_credentials::DescribeUserScramCredentialsRequest,
        elect_leaders::ElectLeadersRequest => by_partition::ELECT_LEADERS,
        end_txn::EndTxnRequest,
        envelope::EnvelopeRequest,
        fetch::FetchRequest => by_partition::FETCH,
        fetch_snapshot::FetchSnapshotRequest,
        find_coordinator::FindCoordinatorRequest,
        heartbeat::HeartbeatRequest,
        incremental_alter_configs::IncrementalAlterConfigsRequest,
        init_producer_id::InitProducerIdRequest,
        initialize_share_group_state::InitializeShareGroupStateRequest,
        join_group::JoinGroupRequest,
        leave_group::LeaveGroupRequest,
        list_config_resources::ListConfigResourcesRequest,
        list_groups::ListGroupsRequest,
        list_offsets::ListOffsetsRequest => by_partition::LIST_OFFSETS,
        list_partition_reassignments::ListPartitionReassignmentsRequest,
        list_transactions::ListTransactionsRequest,
        metadata::MetadataRequest => by_partition::METADATA,
        offset_commit::OffsetCommitRequest => by_partition::OFFSET_COMMIT,
        offset_delete::OffsetDeleteRequest => by_partition::OFFSET_DELETE,
        offset_fetch::OffsetFetchRequest => by_partition::OFFSET_FETCH,
        offset_for_leader_epoch::OffsetForLeaderEpochRequest => by_partition::OFFSET_FOR_LEADER_EPOCH,
        produce::ProduceRequest => by_partition::PRODUCE,
        read_share_group_state::ReadShareGroupStateRequest,
        remove_raft_voter::RemoveRaftVoterRequest,
        sasl_authenticate::SaslAuthenticateRequest,
        sasl_handshake::SaslHandshakeRequest,
        share_group_describe::ShareGroupDescribeRequest,
        share_group_heartbeat::ShareGroupHeartbeatRequest,
        sync_group::SyncGroupRequest,
        txn_offset_commit::TxnOffsetCommitRequest => by_partition::TXN_OFFSET_COMMIT,
        unregister_broker::UnregisterBrokerRequest,
        update_features::UpdateFeaturesRequest,
        write_txn_markers::WriteTxnMarkersRequest => by_partition::WRITE_TXN_MARKERS,
    }
    // Klamm's own, and those whose newest versions the `kafka-protocol` crate lacks.
    own {
        describe_share_group_offsets::DescribeShareGroupOffsetsRequest,
        raft::RaftAppendRequest,
        raft::RaftJoinRequest,
        raft::RaftSnapshotRequest,
        raft::RaftStatusRequest,
        raft::RaftTransferRequest,
        raft::RaftVoteRequest,
        read_share_group_state_summary::ReadShareGroupStateSummaryRequest,
        share_acknowledge::ShareAcknowledgeRequest,
        share_fetch::ShareFetchRequest,
        streams_group_describe::StreamsGroupDescribeRequest,
        streams_group_heartbeat::StreamsGroupHeartbeatRequest,
        write_share_group_state::WriteShareGroupStateRequest,
    }
}

/// What a connection does about a request.
#[derive(Debug)]
pub enum Response {
    Frame(Encoded),
    Nothing,
    Close(CloseReason),
    /// Sends the frame, and then closes.
    Last(Encoded, CloseReason),
}

pub enum Started {
    Done(Response),
    /// Its appends are in their mailboxes, so the connection's next Produce may start.
    Committing(LocalBoxFuture<'static, Response>),
}

/// A request whose header has been read.
pub struct Incoming {
    key: ApiKey,
    header: RequestHeader,
    body: Reader,
    /// The header and the body, for the controller.
    frame: Bytes,
    context: Context,
    /// It came in an Envelope.
    is_forwarded: bool,
    mute: Option<Mute>,
}

impl Incoming {
    pub fn accept(
        frame: Bytes,
        peer: SocketAddr,
        advertised: &Endpoint,
        config: &Config,
    ) -> Result<Self, CloseReason> {
        let decoded =
            RequestHeader::decode(frame.clone(), config.request_max_decoded_bytes as usize);
        let (header, body) = decoded.map_err(CloseReason::MalformedHeader)?;
        let (code, version) = (header.api_key, header.version);
        let key = ApiKey::from_code(code).ok_or(CloseReason::UnknownApi(code))?;
        if key != ApiKey::ApiVersions && !SERVED.is_offered(config, key, version) {
            return Err(CloseReason::NotServed(key, version));
        }
        let context = Context {
            version,
            client: Client {
                id: header.client_id.clone().unwrap_or_default(),
                address: peer,
            },
            principal: Principal::default(),
            access: Access::default(),
            meter: Meter::default(),
            advertised: advertised.clone(),
            apis: SERVED,
            cause: None,
        };
        Ok(Self {
            key,
            header,
            body,
            frame,
            context,
            is_forwarded: false,
            mute: None,
        })
    }

    fn sent_by(mut self, principal: &Principal) -> Self {
        self.context.principal = principal.clone();
        self
    }

    fn muted_by(mut self, mute: &Mute) -> Self {
        self.mute = Some(mute.clone());
        self
    }

    /// `None` for a request that no broker passes on.
    pub(super) fn forwarded_for(mut self, principal: &Principal) -> Option<Self> {
        self.is_forwarded = true;
        self.is_for_controller().then(|| self.sent_by(principal))
    }

    /// For a request that has no connection of its own.
    pub(super) fn answer(mut self, broker: &impl Broker) -> LocalBoxFuture<'_, Response> {
        self.look_up_client(broker);
        self.handle(broker)
    }

    fn look_up_client(&mut self, broker: &impl Broker) {
        let (context, acls) = (&mut self.context, || broker.metadata().acls.clone());
        context.access = Access::of(&context.principal, &context.client, broker.config(), acls);
        let (api, sender) = (
            (self.key, context.version),
            (&context.principal, &context.client),
        );
        context.meter = Meter::of(api, sender, self.mute.as_ref(), broker);
    }

    fn key(&self) -> ApiKey {
        self.key
    }

    pub fn correlation_id(&self) -> i32 {
        self.header.correlation_id
    }

    /// Whether it may start while earlier requests of its connection still wait for a sync.
    pub fn may_overlap(&self) -> bool {
        self.key == ApiKey::Produce
    }

    /// Whether its answer may call for a step of a classic group's rebalance.
    pub fn may_rebalance(&self) -> bool {
        [ApiKey::JoinGroup, ApiKey::SyncGroup, ApiKey::Heartbeat].contains(&self.key)
    }

    pub async fn start(mut self, broker: &impl Broker) -> Started {
        let (config, version) = (broker.config(), self.header.version);
        if let Some(mute) = self.mute.as_ref().filter(|it| !it.get().is_zero()) {
            broker
                .sleep(mute.get().saturating_sub(broker.elapsed()))
                .await;
            mute.take();
        }
        self.look_up_client(broker);
        let meter = self.context.meter.clone();
        match self.key {
            ApiKey::Produce if meter.is_on() => {
                meter.count(Quota::Produce, self.frame.len(), broker);
                meter
                    .time(Box::pin(self.start_produce(broker)), broker)
                    .await
            }
            ApiKey::Produce => self.start_produce(broker).await,
            ApiKey::ApiVersions if !SERVED.is_offered(config, self.key, version) => {
                let refusal =
                    api_versions::unsupported_version(SERVED, config, self.correlation_id());
                Started::Done(Response::Frame(refusal))
            }
            _ => Started::Done(meter.time(self.handle(broker), broker).await),
        }
    }

    fn decode<R: Request>(self) -> Result<(R, Context), CloseReason> {
        let (key, version) = (self.key, self.header.version);
        let request = self.header.decode_body(self.body);
        let malformed = |error| CloseReason::MalformedBody(key, version, error);
        let request: R = request.map_err(malformed)?;
        let client = &self.context.client.id;
        tracing::debug!(actor = "connection", "{key} v{version} from {client}");
        if !may_hold_secrets(key) {
            tracing::trace!(actor = "connection", "{request:?}");
        }
        Ok((request, self.context))
    }

    async fn serve<R: Api>(self, broker: &impl Broker, fail: Option<Fail<R>>) -> Response {
        let (correlation_id, is_forwarded) = (self.correlation_id(), self.is_forwarded);
        let to_forward =
            (R::IS_FOR_CONTROLLER && broker.member().is_some()).then(|| self.frame.clone());
        let (mut request, context) = match self.decode::<R>() {
            Ok(decoded) => decoded,
            Err(reason) => return Response::Close(reason),
        };
        let exchange = report_request(broker, &request, &context, correlation_id);
        let mut watched = Watched::if_armed(broker, &request, &context, fail);
        let fault = Watched::before(watched.as_deref_mut(), &mut request, broker, &context);
        let outcome = match fault.await {
            Some(replacement) => replacement,
            None => {
                let outcome = match (
                    request
                        .authorize(&context)
                        .and_then(|()| context.meter.admit(broker)),
                    to_forward,
                ) {
                    (Err(denial), _) => Ok(request.refuse(&context, denial.code)),
                    (_, None) => Ok(request.serve(broker, &context).await),
                    (_, Some(frame)) => {
                        Box::pin(forwarding::ask_controller(
                            &request, frame, broker, &context,
                        ))
                        .await
                    }
                };
                match outcome {
                    Ok(response) => {
                        Watched::after(watched.as_deref_mut(), response, broker, &context).await
                    }
                    closed => closed,
                }
            }
        };
        report_reply::<R>(broker, exchange, &context, outcome.as_ref().ok());
        match outcome {
            Ok(response)
                if is_forwarded && response.any_error() == Some(ErrorCode::NOT_CONTROLLER) =>
            {
                Response::Close(CloseReason::NotController)
            }
            Ok(response) => respond::<R>(response, broker, &context, correlation_id),
            Err(reason) => Response::Close(reason),
        }
    }

    async fn start_produce(self, broker: &impl Broker) -> Started {
        let (correlation_id, version) = (self.correlation_id(), self.header.version);
        if version < produce::LOWEST_USABLE_VERSION {
            let reason = CloseReason::OldMessageFormat(version);
            return Started::Done(Response::Close(reason));
        }
        let (mut request, context) = match self.decode::<ProduceRequest>() {
            Ok(decoded) => decoded,
            Err(reason) => return Started::Done(Response::Close(reason)),
        };
        let expects_reply = request.acks != 0;
        let exchange =
            report_request(broker, &request, &context, correlation_id).expecting(expects_reply);
        let mut watched =
            Watched::if_armed(broker, &request, &context, Some(by_partition::PRODUCE));
        let fault = Watched::before(watched.as_deref_mut(), &mut request, broker, &context);
        let started = match fault.await {
            Some(replacement) => Err(replacement),
            None => match request.authorize(&context) {
                Ok(()) => Ok(produce::start(request, broker, &context).await),
                Err(denial) => Err(Ok(request.refuse(&context, denial.code))),
            },
        };
        let broker = broker.clone();
        Started::Committing(Box::pin(async move {
            let outcome = match started {
                Ok(committing) => {
                    let response = committing.finish(&broker, &context).await;
                    Watched::after(watched.as_deref_mut(), response, &broker, &context).await
                }
                Err(replacement) => replacement,
            };
            report_reply::<ProduceRequest>(&broker, exchange, &context, outcome.as_ref().ok());
            let response = match outcome {
                Ok(response) => response,
                Err(reason) => return Response::Close(reason),
            };
            match ProduceRequest::first_error(&response) {
                _ if expects_reply => {
                    respond::<ProduceRequest>(response, &broker, &context, correlation_id)
                }
                // Closing is the only way to tell such a client that something is wrong.
                code if code.is_error() => Response::Close(CloseReason::ProduceFailed(code)),
                _ => Response::Nothing,
            }
        }))
    }
}

fn respond<R: Request>(
    mut response: R::Response,
    broker: &impl Broker,
    context: &Context,
    correlation_id: i32,
) -> Response {
    context.meter.tell(response.throttle_time_ms(), broker);
    tracing::debug!(actor = "connection", "{} answered", R::KEY);
    tracing::trace!(actor = "connection", "{response:?}");
    Response::Frame(encode_response::<R>(
        &response,
        context.version,
        correlation_id,
    ))
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;
    use std::path::Path;

    use super::{Config, SERVED};

    #[test]
    fn the_compatibility_page_lists_the_served_apis() {
        const HEADER: &str = "| API | Key | Versions |\n| --- | --- | --- |";
        let mut served = Vec::from_iter(SERVED.offered(&Config::default()));
        served.sort_by_key(|(key, _)| *key);
        let mut table = HEADER.to_owned();
        for (key, versions) in served {
            let versions = match versions.into_inner() {
                (lowest, highest) if lowest == highest => lowest.to_string(),
                (lowest, highest) => format!("{lowest}-{highest}"),
            };
            write!(table, "\n| {key} | {} | {versions} |", key.code()).unwrap();
        }

        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/compatibility.md");
        let page = std::fs::read_to_string(&path).unwrap();
        let (before, rest) = page.split_once(HEADER).unwrap();
        let (_, after) = rest.split_once("\n\n").unwrap();
        let expected = format!("{before}{table}\n\n{after}");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, expected).unwrap();
        } else {
            assert!(
                page == expected,
                "run UPDATE_DOCS=1 cargo test compatibility"
            );
        }
    }
}
