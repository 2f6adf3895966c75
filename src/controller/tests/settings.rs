//! Describing and changing settings at run time.

use crate::coordinator::group::tests::group_requests::{GROUP, subscribe_request};
use crate::metadata::Resource;
use crate::protocol::messages::alter_configs as legacy;
use crate::protocol::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use crate::protocol::messages::describe_configs::*;
use crate::protocol::messages::incremental_alter_configs::*;
use crate::protocol::messages::list_config_resources::ListConfigResourcesRequest;
use crate::record::BatchBuilder;
use crate::sim::Sim;
use crate::sim::client::batch_of;
use crate::types::ErrorCode;

/// A resource's type and name.
type Named = (i8, &'static str);

const TOPIC: Named = (Resource::TOPIC, "a");
const ONE_GROUP: Named = (Resource::GROUP, GROUP);
const THIS_BROKER: Named = (Resource::BROKER, "1");
pub const EVERY_BROKER: Named = (Resource::BROKER, "");

fn describe_request((resource_type, name): Named) -> DescribeConfigsRequest {
    DescribeConfigsRequest {
        resources: vec![DescribeConfigsResource {
            resource_type,
            resource_name: name.into(),
            configuration_keys: None,
        }],
        include_synonyms: true,
        include_documentation: false,
    }
}

fn describe(sim: &Sim, resource: Named, key: &str) -> DescribeConfigsResourceResult {
    let configs = sim
        .call(4, describe_request(resource))
        .results
        .remove(0)
        .configs;
    configs.into_iter().find(|it| &*it.name == key).unwrap()
}

fn setting((resource_type, name): Named, key: &str, value: Option<&str>) -> AlterConfigsResource {
    let configs = vec![AlterableConfig {
        name: key.into(),
        config_operation: 0,
        value: value.map(Into::into),
    }];
    AlterConfigsResource {
        resource_type,
        resource_name: name.into(),
        configs,
    }
}

fn alter(sim: &Sim, resources: Vec<AlterConfigsResource>) -> Vec<ErrorCode> {
    let response = sim.call(
        1,
        IncrementalAlterConfigsRequest {
            resources,
            validate_only: false,
        },
    );
    response.responses.iter().map(|it| it.error_code).collect()
}

pub fn set(sim: &Sim, resource: Named, key: &str, value: &str) {
    assert_eq!(
        alter(sim, vec![setting(resource, key, Some(value))]),
        [ErrorCode::NONE]
    );
}

#[test]
fn a_value_comes_with_its_source_and_the_values_that_it_hides() {
    let sim = Sim::new(&[("message.max.bytes", "4000")]);
    sim.create_topic("a", 1, &[("max.message.bytes", " 1000 ")]);
    set(&sim, THIS_BROKER, "message.max.bytes", "2000");
    set(&sim, EVERY_BROKER, "message.max.bytes", "3000");

    let described = describe(&sim, TOPIC, "max.message.bytes");
    assert_eq!(
        (described.value.as_deref(), described.config_source),
        (Some("1000"), 1)
    );
    let synonyms = described.synonyms.iter();
    let layers: Vec<_> = synonyms
        .map(|it| (it.source, it.value.as_deref().unwrap()))
        .collect();
    assert_eq!(
        layers,
        [
            (1, "1000"),
            (2, "2000"),
            (3, "3000"),
            (4, "4000"),
            (5, "1048588")
        ]
    );
    assert_eq!(
        describe(&sim, THIS_BROKER, "message.max.bytes").synonyms,
        described.synonyms[1..]
    );
}

#[test]
fn a_broker_shows_its_defaults_and_hides_what_it_does_not_know() {
    let sim = Sim::new(&[]);
    let hours = describe(&sim, THIS_BROKER, "log.retention.hours");
    assert_eq!(
        (hours.value.as_deref(), hours.read_only),
        (Some("168"), true)
    );
    let ms = describe(&sim, THIS_BROKER, "log.retention.ms");
    assert_eq!((ms.value, ms.read_only), (None, false));

    set(&sim, EVERY_BROKER, "plugin.password", "secret");
    for resource in [THIS_BROKER, EVERY_BROKER] {
        let described = describe(&sim, resource, "plugin.password");
        assert!(described.is_sensitive && !format!("{described:?}").contains("secret"));
    }
}

#[test]
fn of_the_security_settings_only_those_for_kerberos_are_stored() {
    let sim = Sim::new(&[]);
    let keys = ["sasl.kerberos.min.time.before.relogin", "ssl.client.auth"];
    let codes = keys.map(|key| alter(&sim, vec![setting(THIS_BROKER, key, Some("58000"))])[0]);
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::INVALID_REQUEST]);
}

#[test]
fn a_change_is_in_effect_when_it_is_answered_and_after_a_power_cut() {
    let mut sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[]);
    let batch = batch_of(BatchBuilder::new(sim.now()), &[&"x".repeat(500)]);
    set(&sim, EVERY_BROKER, "message.max.bytes", "100");
    assert_eq!(
        sim.produce(("a", 0), &batch),
        Err(ErrorCode::MESSAGE_TOO_LARGE)
    );
    sim.cut_power();
    assert_eq!(
        sim.produce(("a", 0), &batch),
        Err(ErrorCode::MESSAGE_TOO_LARGE)
    );
    set(&sim, TOPIC, "max.message.bytes", "1000");
    assert!(sim.produce(("a", 0), &batch).is_ok());
}

#[test]
fn the_old_api_replaces_every_setting_and_a_list_keeps_its_order() {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[("retention.ms", "5")]);
    let configs = vec![legacy::AlterableConfig {
        name: "cleanup.policy".into(),
        value: Some("delete, compact".into()),
    }];
    let resources = vec![legacy::AlterConfigsResource {
        resource_type: TOPIC.0,
        resource_name: TOPIC.1.into(),
        configs,
    }];
    sim.call(
        2,
        legacy::AlterConfigsRequest {
            resources,
            validate_only: false,
        },
    );
    let value = |key| describe(&sim, TOPIC, key).value.unwrap().to_string();
    assert_eq!(
        [value("retention.ms"), value("cleanup.policy")],
        ["604800000", "delete,compact"]
    );
}

#[test]
fn each_resource_gets_its_own_answer_in_order() {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[]);
    let resources = vec![
        setting(THIS_BROKER, "log.roll.ms", Some("1")),
        setting((Resource::TOPIC, "b"), "segment.ms", Some("1")),
        setting(EVERY_BROKER, "log.roll.ms", None),
        setting(TOPIC, "segment.ms", Some("1")),
        setting(THIS_BROKER, "log.roll.ms", Some("2")),
    ];
    let (invalid, unknown) = (
        ErrorCode::INVALID_REQUEST,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    );
    assert_eq!(
        alter(&sim, resources),
        [invalid, unknown, invalid, ErrorCode::NONE, invalid]
    );
}

#[test]
fn a_small_request_cannot_ask_for_a_huge_reply() {
    let sim = Sim::new(&[]);
    let long = vec!["1000000000:1000000000"; 1400].join(",");
    sim.create_topic("a", 1, &[("leader.replication.throttled.replicas", &long)]);
    let mut request = describe_request(TOPIC);
    request.resources = vec![request.resources[0].clone(); 3000];
    assert_eq!(
        sim.call(4, request).results[0].error_code,
        ErrorCode::POLICY_VIOLATION
    );
}

#[test]
fn every_listed_resource_can_be_described() {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[]);
    let listed = sim
        .call(1, ListConfigResourcesRequest::default())
        .config_resources;
    let expected = [TOPIC, THIS_BROKER, (Resource::BROKER_LOGGER, "1")];
    assert!(
        listed
            .iter()
            .map(|it| (it.resource_type, &*it.resource_name))
            .eq(expected)
    );
    for resource in expected {
        assert_eq!(
            sim.call(4, describe_request(resource)).results[0].error_code,
            ErrorCode::NONE
        );
    }
}

#[test]
fn a_group_has_its_own_session_and_heartbeat() {
    let mut sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[]);
    set(&sim, ONE_GROUP, "consumer.session.timeout.ms", "50000");
    set(&sim, ONE_GROUP, "consumer.heartbeat.interval.ms", "7000");
    let beat = |sim: &Sim, group_id: &str, member_epoch| {
        let request = ConsumerGroupHeartbeatRequest {
            group_id: group_id.into(),
            member_epoch,
            ..subscribe_request("one", "a")
        };
        sim.call(1, request)
    };
    let (own, other) = (beat(&sim, GROUP, 0), beat(&sim, "other", 0));
    assert_eq!(own.heartbeat_interval_ms, 7000);
    assert_eq!(other.heartbeat_interval_ms, 5000);

    sim.cut_power();
    sim.advance(49_000);
    let gone = ErrorCode::UNKNOWN_MEMBER_ID;
    assert_eq!(beat(&sim, "other", other.member_epoch).error_code, gone);
    for (silence_ms, code) in [
        (0, ErrorCode::NONE),
        (49_000, ErrorCode::NONE),
        (51_000, gone),
    ] {
        sim.advance(silence_ms);
        assert_eq!(beat(&sim, GROUP, own.member_epoch).error_code, code);
    }

    let described = describe(&sim, ONE_GROUP, "consumer.session.timeout.ms");
    let layers = described.synonyms.iter();
    let layers: Vec<_> = layers.map(|it| (it.value.as_deref(), it.source)).collect();
    assert_eq!(layers, [(Some("50000"), 8), (Some("45000"), 5)]);
    let resource_types = vec![Resource::GROUP];
    let listed = sim.call(1, ListConfigResourcesRequest { resource_types });
    assert_eq!(&*listed.config_resources[0].resource_name, GROUP);
}

#[test]
fn a_groups_settings_stay_within_the_brokers_bounds() {
    let sim = Sim::new(&[
        ("group.consumer.max.heartbeat.interval.ms", "50000"),
        ("klamm.max.groups", "1"),
    ]);
    let (session, heartbeat) = (
        "consumer.session.timeout.ms",
        "consumer.heartbeat.interval.ms",
    );
    for (group_id, key, value, code) in [
        (GROUP, session, "44999", ErrorCode::INVALID_CONFIG),
        (GROUP, session, "60001", ErrorCode::INVALID_CONFIG),
        (GROUP, session, "long", ErrorCode::INVALID_CONFIG),
        (GROUP, heartbeat, "4999", ErrorCode::INVALID_CONFIG),
        (GROUP, heartbeat, "45000", ErrorCode::INVALID_CONFIG),
        (GROUP, "nonsense", "1", ErrorCode::INVALID_CONFIG),
        ("", session, "60000", ErrorCode::INVALID_REQUEST),
        (GROUP, session, "60000", ErrorCode::NONE),
        (GROUP, heartbeat, "45000", ErrorCode::NONE),
        ("other", session, "60000", ErrorCode::POLICY_VIOLATION),
    ] {
        let change = setting((Resource::GROUP, group_id), key, Some(value));
        assert_eq!(alter(&sim, vec![change]), [code], "{key}={value}");
    }
}
