//! Version negotiation, and what differs between the versions of one API.

use crate::protocol::messages::api_versions::{ApiVersionsRequest, ApiVersionsResponse};
use crate::protocol::messages::metadata::MetadataRequest;
use crate::protocol::messages::produce::ProduceRequest;
use crate::sim::Sim;
use crate::types::ApiKey;

fn api_versions(sim: &Sim, version: i16) -> ApiVersionsResponse {
    let request = ApiVersionsRequest {
        client_software_name: "sim".into(),
        client_software_version: "1.0".into(),
        ..Default::default()
    };
    sim.call(version, request)
}

fn range(response: &ApiVersionsResponse, key: ApiKey) -> Option<(i16, i16)> {
    let api = response.api_keys.iter().find(|it| it.api_key == key.code());
    api.map(|it| (it.min_version, it.max_version))
}

fn transaction_version(sim: &Sim) -> i16 {
    let features = api_versions(sim, 4).finalized_features;
    let feature = features
        .iter()
        .find(|it| &*it.name == "transaction.version");
    feature.unwrap().max_version_level
}

#[test]
fn old_produce_versions_are_advertised_but_refused() {
    let sim = Sim::new(&[]);
    let offered = api_versions(&sim, 0);
    assert_eq!(range(&offered, ApiKey::Produce), Some((0, 13)));
    assert_eq!(range(&offered, ApiKey::FindCoordinator), Some((0, 6)));
    for version in 0..=3 {
        let request = ProduceRequest {
            acks: 1,
            ..Default::default()
        };
        assert_eq!(sim.wait(sim.send(version, request)).is_some(), version == 3);
    }
}

#[test]
fn a_cap_lowers_or_hides_an_api() {
    let sim = Sim::new(&[("klamm.api.max.versions", "Produce:5,Fetch:3,Metadata:2")]);
    let offered = api_versions(&sim, 3);
    assert_eq!(range(&offered, ApiKey::Produce), Some((0, 5)));
    assert_eq!(range(&offered, ApiKey::Fetch), None);
    assert!(sim.wait(sim.send(3, MetadataRequest::default())).is_none());
    assert_eq!(transaction_version(&sim), 1, "V2 needs Produce v12");
}

#[test]
fn protocol_v2_is_advertised_unless_switched_off() {
    assert_eq!(transaction_version(&Sim::new(&[])), 2);
    assert_eq!(
        transaction_version(&Sim::new(&[("klamm.transaction.version", "1")])),
        1
    );
}

#[test]
fn an_empty_topic_list_means_all_only_in_v0() {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[]);
    let count = |version, topics| {
        let request = MetadataRequest {
            topics,
            ..Default::default()
        };
        sim.call(version, request).topics.len()
    };
    assert_eq!(
        [
            count(0, Some(vec![])),
            count(1, Some(vec![])),
            count(1, None)
        ],
        [1, 0, 1]
    );
}
