//! The log of the messages between actors, and of refused admin requests.

use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::*;
use serde_json::{Value, json};

use crate::support::{Broker, Setup, name, text};

fn logging() -> Setup {
    Setup::new().set("klamm.log.messages=true")
}

fn messages(broker: &Broker) -> Vec<Value> {
    let lines = broker
        .lines
        .iter()
        .map(|it| serde_json::from_str::<Value>(it).expect(it));
    lines.filter(|it| it["name"].is_string()).collect()
}

fn outline(message: &Value) -> String {
    let [from, to, name] = ["from", "to", "name"].map(|it| message[it].as_str().unwrap());
    let arrow = if message["event"] == "actor.reply" {
        "⇢"
    } else {
        "→"
    };
    format!("{from} {arrow} {to}: {name}")
}

#[test]
fn both_phases_of_a_commit_carry_the_id_of_its_request() {
    let mut broker = logging()
        .rust_log("error")
        .set("transaction.state.log.num.partitions=1")
        .start();
    let mut client = broker.connect();
    client.create_topic("orders", 1);
    let commit = client.begin("shop", 60_000, "orders", 1);
    let correlation_id = client.send(5, &commit);
    client.receive::<EndTxnRequest>(5, correlation_id);
    for name in ["MarkersWritten", "Written"] {
        broker.wait_for_line(&format!("\"name\":\"{name}\""));
    }

    let mut caused = messages(&broker);
    caused.retain(|it| it["request_id"] == format!("1/{correlation_id}"));
    assert!(caused.iter().all(|it| it["transactional_id"] == "shop"));
    let (of_client, of_actors): (Vec<_>, Vec<_>) = caused
        .iter()
        .map(outline)
        .partition(|it| it.contains("client"));
    assert_eq!(
        of_client,
        [
            "client → connection/1: EndTxn",
            "connection/1 ⇢ client: EndTxn"
        ]
    );
    insta::assert_snapshot!(of_actors.join("\n"), @r"
    connection/1 → txn-coordinator: EndTxn
    txn-coordinator → partition/__transaction_state-0: Append
    partition/__transaction_state-0 ⇢ txn-coordinator: Append
    txn-coordinator → txn-coordinator: Written
    txn-coordinator ⇢ connection/1: EndTxn
    txn-coordinator → partition/orders-0: WriteTxnMarker
    partition/orders-0 ⇢ txn-coordinator: WriteTxnMarker
    txn-coordinator → txn-coordinator: MarkersWritten
    txn-coordinator → partition/__transaction_state-0: Append
    partition/__transaction_state-0 ⇢ txn-coordinator: Append
    txn-coordinator → txn-coordinator: Written
    ");
    let marker = caused
        .iter()
        .find(|it| it["name"] == "WriteTxnMarker")
        .unwrap();
    let fields = json!({
        "producer": { "id": 0, "epoch": 1 }, "result": "COMMIT", "coordinator_epoch": 0, "protocol": "V2",
    });
    assert_eq!(marker["fields"], fields);
}

#[test]
fn a_timeout_has_a_transaction_but_no_request() {
    let mut broker = logging().start();
    let mut client = broker.connect();
    client.create_topic("orders", 1);
    let commit = client.begin("slow", 1500, "orders", 1);
    broker.wait_for_line("→ CompleteAbort");
    client.call(5, &commit);
    broker.stop();

    let all = messages(&broker);
    let timed = all
        .iter()
        .filter(|it| it["transactional_id"] == "slow" && it["request_id"].is_null());
    let sent = timed.filter(|it| it["event"] == "actor.message");
    assert_eq!(
        Vec::from_iter(sent.map(|it| it["name"].as_str().unwrap())),
        [
            "Append",
            "Written",
            "WriteTxnMarker",
            "MarkersWritten",
            "Append",
            "Written"
        ]
    );
    let refusal = all
        .iter()
        .find(|it| outline(it) == "txn-coordinator ⇢ connection/1: EndTxn")
        .unwrap();
    assert!(
        refusal["error"].is_string() && refusal["fields"]["reason"].is_string(),
        "{refusal}"
    );
}

#[test]
fn no_secret_and_no_record_is_logged() {
    let mut broker = logging().start();
    let mut client = broker.connect();
    client.create_topic("orders", 1);
    let commit = client.begin("shop", 60_000, "orders", 1);
    client.call(5, &commit);
    broker.wait_for_line("→ CompleteCommit");
    assert!(!client.fetch("orders", 0).is_empty());
    let credential = ScramCredentialUpsertion::default()
        .with_name(text("alice"))
        .with_mechanism(1)
        .with_iterations(4096)
        .with_salt("payload".into())
        .with_salted_password("payload".into());
    client.call(
        0,
        &AlterUserScramCredentialsRequest::default().with_upsertions(vec![credential]),
    );
    for key in [
        "ssl.key.password",
        "listener.name.plaintext.ssl.key.password",
        "klamm.http.token",
    ] {
        let setting = AlterableConfig::default()
            .with_name(text(key))
            .with_value(Some(text("payload")));
        let resource = AlterConfigsResource::default()
            .with_resource_type(4)
            .with_resource_name(text("1"))
            .with_configs(vec![setting]);
        client.call(
            1,
            &IncrementalAlterConfigsRequest::default().with_resources(vec![resource]),
        );
    }
    client.call(
        1,
        &SaslAuthenticateRequest::default().with_auth_bytes("payload".into()),
    );
    broker.stop();

    let log = broker.lines.join("\n");
    for name in [
        "AlterCredentials",
        "AlterConfigs",
        "SaslAuthenticate",
        "Append",
        "Fetch",
    ] {
        assert!(log.contains(&format!("\"name\":\"{name}\"")), "{name}");
    }
    for form in ["payload", "7061796c6f6164", "112,97,121", "cGF5bG9hZ"] {
        let leak = broker.lines.iter().find(|it| it.contains(form));
        assert_eq!(leak, None);
    }
}

#[test]
fn a_clients_text_stays_text_in_a_message() {
    let id = "a\"\\\n\u{1b}[31m\u{202e}\u{7f}é";
    let mut broker = logging().start();
    broker.connect().begin(id, 60_000, "", 0);
    broker.stop();
    let all = messages(&broker);
    let init = all
        .iter()
        .find(|it| it["name"] == "InitProducerId" && it["to"] == "txn-coordinator");
    assert_eq!(init.unwrap()["fields"]["transactional_id"], id);
    assert!(
        !broker
            .lines
            .concat()
            .contains(['\u{1b}', '\u{202e}', '\u{7f}'])
    );
}

#[test]
fn messages_that_are_only_kept_are_not_logged() {
    let setup = Setup::new().set("klamm.http.listener=127.0.0.1:0");
    let mut broker = setup.set("klamm.messages.keep=true").start();
    broker.connect().begin("shop", 60_000, "", 0);
    broker.stop();
    assert_eq!(
        (
            broker.events("txn.transition").len(),
            messages(&broker).len()
        ),
        (1, 0)
    );
}

#[test]
fn a_refused_admin_request_is_logged_with_its_cause() {
    let mut broker = Setup::new().start();
    let mut client = broker.connect();
    client.create_topic("orders", 1);
    let topic = |topic, replicas| {
        let topic = CreatableTopic::default()
            .with_name(name(topic))
            .with_num_partitions(1);
        topic.with_replication_factor(replicas)
    };
    let topics = vec![topic("orders", 1), topic("fine", 1), topic("copied", 3)];
    client.call(5, &CreateTopicsRequest::default().with_topics(topics));
    // This version's reply has no room for a reason.
    client.call(
        1,
        &DeleteTopicsRequest::default().with_topic_names(vec![name("gone")]),
    );
    let cut = DeleteRecordsTopic::default()
        .with_name(name("orders"))
        .with_partitions(vec![DeleteRecordsPartition::default().with_offset(9)]);
    client.call(1, &DeleteRecordsRequest::default().with_topics(vec![cut]));
    client.call(
        2,
        &DescribeAclsRequest::default()
            .with_resource_type_filter(1)
            .with_operation(1)
            .with_permission_type(1),
    );
    broker.stop();

    let refusals = broker.events("admin.refused");
    let lines = Vec::from_iter(refusals.iter().map(|it| it["message"].as_str().unwrap()));
    insta::assert_snapshot!(lines.join("\n"), @r#"
    refused CreateTopics of "orders" from client test with TOPIC_ALREADY_EXISTS: topic orders already exists
    refused CreateTopics of "copied" from client test with INVALID_REPLICATION_FACTOR: a replication factor of 3 needs more nodes than this one; use 1
    refused DeleteTopics of "gone" from client test with UNKNOWN_TOPIC_OR_PARTITION: there is no topic of this name
    refused DeleteRecords of "orders-0" from client test with OFFSET_OUT_OF_RANGE
    refused DescribeAcls from client test with SECURITY_DISABLED: No Authorizer is configured.
    "#);
    let first = ["request", "resource", "error", "client_id"].map(|it| refusals[0][it].clone());
    assert_eq!(
        first,
        ["CreateTopics", "orders", "TOPIC_ALREADY_EXISTS", "test"]
    );
}
