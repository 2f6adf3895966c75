//! ACLs: that no API escapes them, and that they last. `tests/differential` has each API's rules.

use serde_json::Value;

use crate::api::{Api, ApiVisitor, visit_apis};
use crate::broker::Broker;
use crate::protocol::Wire;
use crate::protocol::messages::create_acls::{AclCreation, CreateAclsRequest};
use crate::protocol::messages::delete_acls::{DeleteAclsFilter, DeleteAclsRequest};
use crate::protocol::messages::metadata::{MetadataRequest, MetadataRequestTopic};
use crate::protocol::testing::Arbitrary;
use crate::sim::Sim;
use crate::types::{ApiKey, ErrorCode, Operation, PatternType, PermissionType, ResourceType};

const AUTHORIZER: (&str, &str) = (
    "authorizer.class.name",
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
);

/// The APIs for which a broker denies nobody, as in Kafka.
const NEVER_DENIED: &[ApiKey] = &[
    // A client needs these to connect.
    ApiKey::ApiVersions,
    ApiKey::SaslHandshake,
    ApiKey::SaslAuthenticate,
    ApiKey::DescribeCluster,
    // These leave out what the client may not describe.
    ApiKey::ListGroups,
    ApiKey::ListTransactions,
];

/// Sends random requests as a client that no ACL allows anything.
struct Stranger(Sim, fastrand::Rng);

impl ApiVisitor for Stranger {
    fn visit<R: Api + Arbitrary>(&mut self) {
        let Self(sim, rng) = self;
        let attempts = R::VERSIONS.flat_map(|version| [version; 1000]);
        let mut attempts: Vec<_> = attempts.collect();
        rng.shuffle(&mut attempts);
        let is_denied = attempts.into_iter().take(2000).any(|version| {
            let reply = sim.wait(sim.send(version, R::arbitrary(rng, R::layout(version))));
            reply.is_some_and(|it| holds_denial(&it.to_json(version)))
        });
        let is_open = match sim.config.is_broker() {
            true => NEVER_DENIED.contains(&R::KEY),
            false => NEVER_DENIED[..3].contains(&R::KEY),
        };
        assert_eq!(is_denied, !is_open, "whether {} checks ACLs", R::KEY);
    }
}

fn holds_denial(reply: &Value) -> bool {
    match reply {
        Value::Array(items) => items.iter().any(holds_denial),
        Value::Object(fields) => fields.iter().any(|(name, value)| match value.as_i64() {
            Some(code) if name.ends_with("error_code") => ErrorCode(code as i16)
                .to_string()
                .ends_with("_AUTHORIZATION_FAILED"),
            _ => holds_denial(value),
        }),
        _ => false,
    }
}

#[test]
fn every_api_denies_a_stranger_who_changes_nothing() {
    let of_controller = [
        AUTHORIZER,
        ("process.roles", "controller"),
        ("controller.listener.names", "CONTROLLER"),
        ("listeners", "CONTROLLER://node1:9093"),
        ("controller.quorum.bootstrap.servers", "node1:9093"),
    ];
    for settings in [&of_controller[..1], &of_controller] {
        let mut stranger = Stranger(Sim::new(settings), fastrand::Rng::with_seed(0));
        let (config, before) = (
            stranger.0.config.clone(),
            stranger.0.broker.metadata().offset,
        );
        visit_apis(&config, &mut stranger);
        assert_eq!(stranger.0.broker.metadata().offset, before);
    }
}

fn deny_describing(prefix: &str) -> AclCreation {
    AclCreation {
        resource_type: ResourceType::Topic as i8,
        resource_name: prefix.into(),
        resource_pattern_type: PatternType::Prefixed as i8,
        principal: "User:*".into(),
        host: "*".into(),
        operation: Operation::Describe as i8,
        permission_type: PermissionType::Deny as i8,
    }
}

fn is_hidden(sim: &Sim, name: &str) -> bool {
    let request = MetadataRequest {
        topics: Some(vec![MetadataRequestTopic {
            name: Some(name.into()),
            ..Default::default()
        }]),
        ..Default::default()
    };
    sim.call(12, request).topics[0].error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED
}

fn delete(sim: &Sim, name: Option<&str>, times: usize) -> ErrorCode {
    let filter = DeleteAclsFilter {
        resource_type_filter: ResourceType::Topic as i8,
        resource_name_filter: name.map(Into::into),
        pattern_type_filter: PatternType::Prefixed as i8,
        operation: Operation::Describe as i8,
        permission_type: PermissionType::Deny as i8,
        ..Default::default()
    };
    let filters = vec![filter; times];
    sim.call(3, DeleteAclsRequest { filters }).filter_results[0].error_code
}

#[test]
fn acls_outlast_a_power_cut_in_the_log_and_in_a_snapshot() {
    for snapshot_bytes in ["1", "1000000"] {
        let mut sim = Sim::new(&[
            AUTHORIZER,
            ("allow.everyone.if.no.acl.found", "true"),
            (
                "metadata.log.max.record.bytes.between.snapshots",
                snapshot_bytes,
            ),
        ]);
        let creations = ["a", "b", "b", "c"].map(deny_describing).into();
        sim.call(3, CreateAclsRequest { creations });
        assert_eq!(delete(&sim, Some("b"), 2), ErrorCode::NONE);
        // Too large a reply: nothing is deleted.
        assert_eq!(delete(&sim, None, 6000), ErrorCode::INVALID_REQUEST);
        for _ in 0..2 {
            let hidden = ["a1", "b1", "c1", "d1"].map(|name| is_hidden(&sim, name));
            assert_eq!(hidden, [true, false, true, false]);
            sim.cut_power();
        }
    }
}
