//! `klamm why`, where it needs no other client. `tests/page` has the rest.

use crate::support::{Client, klamm};

#[test]
fn a_group_can_be_asked_about_before_any_group_exists() {
    let broker = klamm::Broker::start_with(&[("klamm.http.listener", "127.0.0.1:0")]).unwrap();
    Client::connect(broker.address()).create_topic("orders", 1);
    let http = broker.http_address().unwrap().to_string();
    let arguments = ["why", "orders", "--group", "packers", "--http", &http];
    let output = klamm().args(arguments).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("has committed no offset"), "{output:?}");
}
