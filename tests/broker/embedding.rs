//! The crate's public API: brokers inside this process.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use kafka_protocol::messages::fetch_request::FetchTopic;
use kafka_protocol::messages::*;
use klamm::Broker;

use crate::support::{
    Client, PATIENCE, Sender, batch, fetch_request, name, produce_request, text, wait_until,
};

const ID: &str = "checkout";
const WITH_HTTP: (&str, &str) = ("klamm.http.listener", "127.0.0.1:0");

fn connect(broker: &Broker) -> Client {
    Client::connect(broker.address())
}

/// A child process that another test is starting holds this one's sockets and locks for a moment.
fn wait_for_refusal(address: SocketAddr) {
    wait_until("a closed port", || TcpStream::connect(address).is_err());
}

/// Writes to both partitions of a new topic, and returns the request that would commit.
fn open_transaction(client: &mut Client) -> EndTxnRequest {
    client.create_topic("orders", 2);
    let find = FindCoordinatorRequest::default().with_key(text(ID));
    assert_eq!(client.call(3, &find.with_key_type(1)).error_code, 0);
    let init = InitProducerIdRequest::default()
        .with_transactional_id(Some(text(ID).into()))
        .with_transaction_timeout_ms(600_000);
    let producer = client.call(4, &init);
    let sender = Sender::Transactional(producer.producer_id.0, producer.producer_epoch);
    for partition in 0..2 {
        let request = produce_request("orders", partition, -1, batch(sender, 0, 1, &[b"one"]));
        let reply = client.call(12, &request.with_transactional_id(Some(text(ID).into())));
        assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
    }
    EndTxnRequest::default()
        .with_transactional_id(text(ID).into())
        .with_producer_id(producer.producer_id)
        .with_producer_epoch(producer.producer_epoch)
        .with_committed(true)
}

fn last_stable_offsets(broker: &Broker) -> [i64; 2] {
    [0, 1].map(|partition| {
        let request = fetch_request(FetchTopic::default().with_topic(name("orders")), partition);
        connect(broker).call(7, &request).responses[0].partitions[0].last_stable_offset
    })
}

fn states(broker: &Broker) -> Vec<String> {
    let mut states: Vec<_> = (broker.timeline(ID).into_iter())
        .filter_map(|step| step.state)
        .collect();
    states.dedup();
    states
}

fn wait_for_commit(broker: &Broker) {
    let is_complete = || {
        states(broker)
            .last()
            .is_some_and(|it| it == "CompleteCommit")
    };
    wait_until("the commit", is_complete);
    assert_eq!(last_stable_offsets(broker), [2, 2]);
}

#[test]
fn settings_apply_and_a_bad_one_is_named() {
    let broker = Broker::start_with(&[
        ("broker.id", "7"),
        ("listeners", "A://127.0.0.1:0,B://localhost:0"),
        ("listener.security.protocol.map", "A:PLAINTEXT,B:PLAINTEXT"),
    ]);
    let broker = broker.unwrap();
    let second = broker.listener_address("b").unwrap();
    let metadata = Client::connect(second).call(1, &MetadataRequest::default());
    let node = &metadata.brokers[0];
    assert_eq!((node.node_id.0, node.port), (7, second.port().into()));
    assert_eq!(broker.listener_address("A"), Some(broker.address()));
    assert_eq!(broker.http_address(), None);

    let taken = format!("PLAINTEXT://{second}");
    let locked = broker.data_directory().to_str().unwrap();
    for (setting, cause) in [
        (("num_partitions", "2"), "did you mean num.partitions"),
        (("num.partitions", "0"), "use 1 or more"),
        (("listeners", &*taken), "choose another"),
        (("log.dirs", locked), "in use by another broker"),
        (("klamm.faults.rules", "lunch pause"), "there is no point"),
    ] {
        let error = Broker::start_with(&[setting]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_pause_holds_a_commit_between_its_markers() {
    let broker = Broker::start().unwrap();
    let pause = broker.add_fault("after-marker pause").unwrap();
    let mut client = connect(&broker);
    // On this runtime's only thread, so it runs only if `fired` lets it.
    tokio::spawn(async move {
        let commit = open_transaction(&mut client);
        client.call(5, &commit)
    });
    let fired = tokio::time::timeout(PATIENCE, pause.fired()).await;
    fired.unwrap().unwrap();
    assert_eq!(last_stable_offsets(&broker), [2, 0]);
    assert_eq!(states(&broker), ["Empty", "Ongoing", "PrepareCommit"]);
    let steps = broker.timeline(ID).into_iter();
    let markers: Vec<_> = steps.filter(|step| step.kind == "marker").collect();
    assert_eq!(markers.len(), 1);
    assert_eq!(markers[0].from, ["orders-0"]);

    pause.release();
    wait_for_commit(&broker);
    assert_eq!(pause.times_fired(), 1);
    assert_eq!(broker.timeline("unknown"), []);
}

#[test]
fn a_crash_fault_ends_only_its_own_broker_and_a_restart_finishes_the_commit() {
    let bystander = Broker::start().unwrap();
    let mut broker = Broker::start().unwrap();
    let crash = broker.add_fault("after-marker crash").unwrap();
    let idle = broker.add_fault("before-complete pause").unwrap();
    let mut client = connect(&broker);
    let commit = open_transaction(&mut client);
    assert_eq!(client.call(5, &commit).error_code, 0);
    crash.wait(PATIENCE).unwrap();

    assert!(!broker.is_running());
    assert_eq!(client.read_frame(), None);
    wait_for_refusal(broker.address());
    assert_eq!(broker.timeline(ID).pop().unwrap().kind, "fault");
    let error = idle.wait(PATIENCE).unwrap_err().to_string();
    assert!(error.contains("before the broker went down"), "{error}");
    assert!(broker.add_fault("after-marker pause").is_err());
    connect(&bystander).assert_served();

    broker.restart().unwrap();
    let is_complete = || states(&broker).contains(&"CompleteCommit".into());
    wait_until("the commit", is_complete);
    // The partition that had its marker gets a second one.
    assert_eq!(last_stable_offsets(&broker), [3, 2]);
    assert_eq!(broker.timeline(ID)[0].kind, "replayed");
}

#[test]
fn rules_can_fail_requests_and_be_removed() {
    let mut broker = Broker::start_with(&[("klamm.faults.rules", "before-request crash")]).unwrap();
    let mut client = connect(&broker);
    client.send(0, &ApiVersionsRequest::default());
    assert_eq!(client.read_frame(), None);
    broker.restart().unwrap();

    let rule = "before-request error api=ApiVersions code=35 take=all";
    let fault = broker.add_fault(rule).unwrap();
    let error = fault.wait(Duration::ZERO).unwrap_err().to_string();
    assert!(error.contains("did not fire within"), "{error}");
    let mut client = connect(&broker);
    let codes = [(); 2].map(|()| client.call(0, &ApiVersionsRequest::default()).error_code);
    assert_eq!((codes, fault.times_fired()), ([35, 35], 2));
    fault.remove();
    client.assert_served();
    let error = broker.add_fault("after-marker explode").unwrap_err();
    assert!(error.to_string().contains("there is no action"), "{error}");
}

#[test]
fn restarts_keep_the_ports_and_the_data() {
    let mut broker = Broker::start_with(&[WITH_HTTP]).unwrap();
    let addresses = (broker.address(), broker.http_address());
    connect(&broker).create_topic("kept", 1);
    let checkpoint = (broker.data_directory()).join("recovery-point-offset-checkpoint");
    let is_flushed = |end: i64| {
        let points = std::fs::read_to_string(&checkpoint).unwrap_or_default();
        points.contains(&format!("kept 0 {end}"))
    };
    let mut stored = Vec::new();
    for (offset, is_clean) in (0..).zip([false, true, false]) {
        let request = produce_request("kept", 0, -1, batch(Sender::Plain, 0, 1, &[b"value"]));
        connect(&broker).call(9, &request);
        stored.extend(batch(Sender::Plain, offset, 1, &[b"value"]));
        match is_clean {
            true => broker.stop(),
            false => broker.crash(),
        }
        assert!(is_clean || !is_flushed(offset + 1));
        wait_for_refusal(addresses.1.unwrap());

        broker.restart().unwrap();
        assert_eq!((broker.address(), broker.http_address()), addresses);
        assert_eq!(connect(&broker).fetch("kept", 0), stored);
        assert_eq!(&get(&broker, "/health"), b"HTTP/1.1 200");
    }
}

#[test]
fn a_directory_of_ones_own_outlives_the_broker() {
    let directory = tempfile::tempdir().unwrap();
    let settings = [("log.dir", directory.path().to_str().unwrap())];
    let broker = Broker::start_with(&settings).unwrap();
    let mut client = connect(&broker);
    let commit = open_transaction(&mut client);
    drop(broker);
    let lock = std::fs::File::open(directory.path().join(".lock")).unwrap();
    wait_until("a free directory", || lock.try_lock().is_ok());
    lock.unlock().unwrap();
    let broker = Broker::start_with(&settings).unwrap();
    assert_eq!(connect(&broker).call(5, &commit).error_code, 0);
    wait_for_commit(&broker);
}

fn open_http(broker: &Broker, path: &str) -> TcpStream {
    let mut socket = TcpStream::connect(broker.http_address().unwrap()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(socket, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    socket
}

fn get(broker: &Broker, path: &str) -> [u8; 12] {
    let mut status = [0; 12];
    open_http(broker, path).read_exact(&mut status).unwrap();
    status
}

/// It counts what the whole process holds, so it starts itself again in a process of its own.
#[cfg(target_os = "linux")]
#[test]
fn many_busy_brokers_leave_nothing_behind() {
    use std::fs::{read_dir, read_to_string};

    const ALONE: &str = "KLAMM_TEST_IS_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["many_busy_brokers_leave_nothing_behind", "--nocapture"]);
        let output = command.env(ALONE, "1").output().unwrap();
        let printed = [output.stdout, output.stderr].concat();
        let printed = String::from_utf8_lossy(&printed);
        let is_clean = printed.contains("1 passed") && !printed.contains("panicked");
        return assert!(is_clean, "{printed}");
    }
    let count = |path| read_dir(path).unwrap().count();
    let held = || [count("/proc/self/task"), count("/proc/self/fd")];
    let process_wide = || {
        let status = read_to_string("/proc/self/status").unwrap();
        let handlers = status.lines().find(|line| line.starts_with("SigCgt"));
        let limits = read_to_string("/proc/self/limits").unwrap();
        (handlers.unwrap().to_owned(), limits)
    };
    // Tokio makes one socket pair for the whole process, with its first runtime.
    drop(
        tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build(),
    );
    let before = (held(), process_wide());

    let busy = |number: usize| {
        let broker = Broker::start_with(&[WITH_HTTP]).unwrap();
        let pause = broker.add_fault("after-marker pause").unwrap();
        let mut client = connect(&broker);
        let commit = open_transaction(&mut client);
        client.call(5, &commit);
        pause.wait(PATIENCE).unwrap();
        let mut stream = open_http(&broker, "/api/events");
        stream.read_exact(&mut [0]).unwrap();
        // The drop comes while these are on their way through the actors.
        client.create_topic("busy", 1);
        for _ in 0..20 * number {
            let records = batch(Sender::Plain, 0, 1, &[b"value"]);
            client.send(9, &produce_request("busy", 0, -1, records));
        }
        let directory = broker.data_directory().to_owned();
        drop(broker);
        assert!(!directory.exists());
        // Neither a handle on a rule nor an open connection keeps anything alive.
        while client.read_frame().is_some() {}
        let _ = stream.read_to_end(&mut Vec::new());
        pause
    };
    let _handles = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|it| scope.spawn(move || busy(it))).collect();
        let joined = threads.into_iter().map(|thread| thread.join().unwrap());
        joined.collect::<Vec<_>>()
    });

    wait_until("every thread and descriptor freed", || held() == before.0);
    assert_eq!(process_wide(), before.1);
    assert!(!tracing::dispatcher::has_been_set());
}
