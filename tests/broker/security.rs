//! TLS, SASL and ACLs: what a client must show, and what it is told and denied until it has.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::fetch_request::FetchTopic;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::support::{
    Broker, Client, Sender, Setup, batch, fetch_request, name, produce_request, text,
};

pub const USERS: &str = "listener.name.sasl_plaintext.plain.sasl.jaas.config=\
    org.apache.kafka.common.security.plain.PlainLoginModule required user_ann=\"sesame\";";

pub struct Authority(pub CertifiedIssuer<'static, KeyPair>);

type Identity = (rcgen::Certificate, KeyPair);

impl Authority {
    pub fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn issue(&self, name: &str) -> Identity {
        let mut parameters = CertificateParams::new([name.into()]).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        let key = KeyPair::generate().unwrap();
        (parameters.signed_by(&key, &self.0).unwrap(), key)
    }

    /// The key store is a file, and the trust store is text without line breaks.
    pub fn setup(&self) -> Setup {
        let (setup, (certificate, key)) = (Setup::new(), self.issue("localhost"));
        let store = key.serialize_pem() + &certificate.pem();
        std::fs::write(setup.home().join("store.pem"), store).unwrap();
        let trusted = self.0.pem().replace('\n', " ");
        (setup.set("listeners=SSL://127.0.0.1:0,PLAINTEXT://127.0.0.1:0"))
            .set("ssl.keystore.type=PEM")
            .set("ssl.keystore.location=store.pem")
            .set(&format!("ssl.truststore.certificates={trusted}"))
    }

    fn connect(&self, broker: &Broker, identity: Option<Identity>) -> impl Read + Write + use<> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        #[allow(deprecated)]
        let builder = ClientConfig::builder().with_root_certificates(roots);
        let config = match identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
                (builder.with_client_auth_cert(vec![certificate.into()], key)).unwrap()
            }
        };
        let tls = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
        StreamOwned::<_, TcpStream>::new(tls.unwrap(), broker.connect().socket)
    }
}

/// The reply without its size, or `None` if the connection is closed in its place.
fn exchange(stream: &mut (impl Read + Write), frame: &[u8]) -> Option<Vec<u8>> {
    stream.write_all(frame).ok()?;
    let mut size = [0; 4];
    stream.read_exact(&mut size).ok()?;
    let mut reply = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut reply).unwrap();
    Some(reply)
}

#[test]
fn tls_carries_the_bytes_that_plaintext_does() {
    let authority = Authority::new();
    let broker = authority.setup().start();
    let mut plain = Client::connect(broker.addresses[1]);
    let mut secure = authority.connect(&broker, None);
    plain.create_topic("large", 1);
    let records = batch(Sender::Plain, 0, 1, &[&[7; 900_000]]);
    for _ in 0..8 {
        let produce = produce_request("large", 0, -1, records.clone());
        exchange(&mut secure, &plain.encode(9, &produce).1).unwrap();
    }
    let fetch = fetch_request(FetchTopic::default().with_topic(name("large")), 0);
    let (_, fetch) = plain.encode(12, &fetch);
    let fetched = exchange(&mut secure, &fetch).unwrap();
    assert!(fetched.len() > 8 * 900_000);
    assert!(Some(fetched) == exchange(&mut plain.socket, &fetch));
}

#[test]
fn a_client_certificate_must_be_signed_and_must_name_a_user() {
    let (authority, other) = (Authority::new(), Authority::new());
    for (client_auth, takes_strangers) in [("required", false), ("requested", true)] {
        let mut broker = (authority.setup())
            .set(&format!("listener.name.ssl.ssl.client.auth={client_auth}"))
            .set("ssl.principal.mapping.rules=RULE:CN=(a.*)/$1/")
            .start();
        let (_, request) = broker.connect().encode(0, &ApiVersionsRequest::default());
        let is_served = |it| exchange(&mut authority.connect(&broker, it), &request).is_some();
        assert!(is_served(Some(authority.issue("ann"))));
        assert_eq!(is_served(None), takes_strangers);
        assert!(!is_served(Some(other.issue("ann"))));
        assert!(!is_served(Some(authority.issue("bob"))));
        broker.wait_for_line("no rule of ssl.principal.mapping.rules matches");
    }
}

#[test]
fn a_bad_key_store_stops_start_up() {
    let authority = Authority::new();
    let ((certificate, key), (other, _)) = (authority.issue("a"), authority.issue("b"));
    let encrypted = key.serialize_pem().replace("PRIVATE", "ENCRYPTED PRIVATE");
    for (store, cure) in [
        (b"\xfe\xed\xfe\xed".to_vec(), "JKS or PKCS12"),
        (key.serialize_pem().into(), "no CERTIFICATE"),
        ((encrypted + &certificate.pem()).into(), "openssl pkey"),
        (
            (key.serialize_pem() + &other.pem()).into(),
            "the first certificate",
        ),
    ] {
        let setup = authority.setup();
        std::fs::write(setup.home().join("store.pem"), store).unwrap();
        let message = setup.refusal();
        assert!(
            message.contains("ssl.keystore.location") && message.contains(cure),
            "{message}"
        );
    }
}

fn sasl_setup() -> Setup {
    (Setup::new().set("listeners=SASL_PLAINTEXT://127.0.0.1:0"))
        .set("sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512")
        .set(USERS)
}

fn handshake(client: &mut Client, version: i16, mechanism: &str) -> i16 {
    let request = SaslHandshakeRequest::default().with_mechanism(text(mechanism));
    client.call(version, &request).error_code
}

fn token(client: &mut Client, token: &'static str) -> i16 {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(token.into());
    client.call(2, &request).error_code
}

fn log_in(broker: &Broker) -> Client {
    let mut client = broker.connect();
    assert_eq!(handshake(&mut client, 1, "PLAIN"), 0);
    assert_eq!(token(&mut client, "\0ann\0sesame"), 0);
    client
}

#[test]
fn handshakes_have_a_deadline() {
    for (setup, step) in [(Authority::new().setup(), "TLS"), (sasl_setup(), "SASL")] {
        let mut broker = setup.set("klamm.handshake.timeout.ms=50").start();
        assert_eq!(broker.connect().read_frame(), None);
        broker.wait_for_line(&format!("did not finish {step}"));
    }
}

#[test]
fn a_stranger_gets_no_other_api_and_no_large_frame() {
    let mut broker = sasl_setup().start();
    let mut client = broker.connect();
    client.assert_served();
    client.send(1, &MetadataRequest::default());
    assert_eq!(client.read_frame(), None);
    broker.wait_for_line("Metadata out of turn");

    let mut client = broker.connect();
    client.write(&100_000_u32.to_be_bytes());
    assert_eq!(client.read_frame(), None);
    broker.wait_for_line("the limit before authentication");

    // A request that follows a wrong password at once is not served either.
    let mut client = broker.connect();
    assert_eq!(handshake(&mut client, 1, "PLAIN"), 0);
    let wrong = SaslAuthenticateRequest::default().with_auth_bytes("\0ann\0x".into());
    let (id, wrong) = client.encode(2, &wrong);
    let (_, next) = client.encode(1, &MetadataRequest::default());
    client.write(&[wrong, next].concat());
    assert_eq!(
        client.receive::<SaslAuthenticateRequest>(2, id).error_code,
        58
    );
    assert_eq!(client.read_frame(), None);

    let mut client = log_in(&broker);
    client.create_topic("large", 1);
    let records = batch(Sender::Plain, 0, 1, &[&[7; 900_000]]);
    client.call(9, &produce_request("large", 0, -1, records.clone()));
    assert!(client.fetch("large", 0) == records);
}

#[test]
fn the_old_handshake_is_followed_by_raw_tokens() {
    let broker = sasl_setup().start();
    for (password, reply) in [("sesame", Some(Vec::new())), ("sesamy", None)] {
        let mut client = broker.connect();
        assert_eq!(handshake(&mut client, 0, "PLAIN"), 0);
        let frame = format!("\0\0\0\x0b\0ann\0{password}");
        assert_eq!(exchange(&mut client.socket, frame.as_bytes()), reply);
        let (_, request) = client.encode(1, &MetadataRequest::default());
        assert_eq!(
            exchange(&mut client.socket, &request).is_some(),
            reply.is_some()
        );
    }
}

#[test]
fn scram_users_outlast_restarts_and_no_secret_is_logged() {
    let setup = sasl_setup().rust_log("trace");
    let setup = setup.set("klamm.scram.initial.users=SCRAM-SHA-512=[name=first,password=sesame]");
    let users = |broker: &Broker| {
        let described = log_in(broker).call(0, &DescribeUserScramCredentialsRequest::default());
        let users = described.results.into_iter().map(|it| it.user.to_string());
        users.collect::<Vec<_>>()
    };
    let mut broker = setup.start();
    assert_eq!(users(&broker), ["first"]);
    let second = (ScramCredentialUpsertion::default().with_name(text("second")))
        .with_mechanism(2)
        .with_iterations(4096)
        .with_salt(Bytes::from("salt"))
        .with_salted_password(Bytes::from("sesame"));
    let first = ScramCredentialDeletion::default().with_name(text("first"));
    let alter = (AlterUserScramCredentialsRequest::default().with_upsertions(vec![second]))
        .with_deletions(vec![first.with_mechanism(2)]);
    let mut client = log_in(&broker);
    assert!(
        client
            .call(0, &alter)
            .results
            .iter()
            .all(|it| it.error_code == 0)
    );
    assert_eq!(token(&mut client, "\0ann\0sesame"), 34);
    let mut client = broker.connect();
    assert_eq!(handshake(&mut client, 1, "PLAIN"), 0);
    assert_eq!(token(&mut client, "\0sesame\0ann"), 58);
    broker.stop();
    let log = broker.lines.join("\n");
    assert!(log.contains("TRACE") || log.contains("trace"));
    assert!(!log.contains("sesame"), "{log}");

    let broker = setup.start();
    assert_eq!(users(&broker), ["second"]);
    for (first_message, code) in [("n,,n=second,r=a", 0), ("n,,n=first,r=a", 58)] {
        let mut client = broker.connect();
        assert_eq!(handshake(&mut client, 1, "SCRAM-SHA-512"), 0);
        assert_eq!(token(&mut client, first_message), code);
    }
}

#[test]
fn no_secret_is_described_logged_or_on_the_page() {
    let (certificate, key) = Authority::new().issue("localhost");
    let key = key.serialize_pem();
    let mut broker = (sasl_setup().rust_log("debug"))
        .set("listeners=SASL_PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0")
        .set(&format!("ssl.keystore.key={key}"))
        .set(&format!(
            "ssl.keystore.certificate.chain={}",
            certificate.pem()
        ))
        .set("klamm.scram.initial.users=SCRAM-SHA-512=[name=first,password=sesame]")
        .set("klamm.http.listener=127.0.0.1:0")
        .set("klamm.http.token=sesame")
        .start();
    let mut client = log_in(&broker);
    for setting in ["plugin.password", "ssl.key.password", "klamm.http.token"] {
        let config = AlterableConfig::default()
            .with_name(text(setting))
            .with_value(Some(text("sesame")));
        let resource = (AlterConfigsResource::default().with_resource_type(4))
            .with_resource_name(text("1"))
            .with_configs(vec![config]);
        client.call(
            1,
            &IncrementalAlterConfigsRequest::default().with_resources(vec![resource]),
        );
    }
    let resource = (DescribeConfigsResource::default().with_resource_type(4))
        .with_resource_name(text("1"))
        .with_configuration_keys(None);
    let describe = DescribeConfigsRequest::default().with_resources(vec![resource]);
    let mut shown = format!(
        "{:?}",
        client.call(4, &describe.with_include_synonyms(true))
    );
    assert!(shown.contains("ssl.keystore.key") && shown.contains("plugin.password"));

    let ready = broker.events("broker.ready").remove(0);
    for path in ["/", "/api/broker", "/api/transactions", "/metrics"] {
        let mut http = TcpStream::connect(ready["http"].as_str().unwrap()).unwrap();
        let headers = "Host: localhost\r\nAuthorization: Bearer sesame\r\nConnection: close";
        write!(http, "GET {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        let reply = std::io::read_to_string(http).unwrap();
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
        shown += &reply;
    }
    broker.stop();
    shown.extend(broker.lines.iter().map(String::as_str));
    for secret in ["sesame", key.lines().nth(1).unwrap()] {
        assert!(!shown.contains(secret), "{shown}");
    }
}

#[test]
fn a_password_comes_from_a_provider_a_jaas_file_or_bitnamis_variables() {
    let provided = (sasl_setup().set(&USERS.replace("sesame", "${env:ANN}")))
        .set("config.providers=env")
        .set("config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider")
        .variable("ANN", "sesame");
    let (key, module) = USERS.split_once('=').unwrap();
    let in_file = (sasl_setup().set(&format!("{key}="))).variable(
        "KAFKA_OPTS",
        "-Xmx1G -Djava.security.auth.login.config=server.jaas",
    );
    let section = format!("KafkaServer {{\r\n{module}\r\n}};");
    std::fs::write(in_file.home().join("server.jaas"), section).unwrap();
    let listed = (sasl_setup().set(&format!("{key}=")))
        .variable("KAFKA_CLIENT_USERS", "bob,ann")
        .variable("KAFKA_CLIENT_PASSWORDS", "other,sesame");
    for setup in [provided, in_file, listed] {
        let mut broker = setup.rust_log("trace").start();
        let resource = (DescribeConfigsResource::default().with_resource_type(4))
            .with_resource_name(text("1"))
            .with_configuration_keys(None);
        let describe = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let described = log_in(&broker).call(4, &describe.with_include_synonyms(true));
        let mut stranger = broker.connect();
        assert_eq!(handshake(&mut stranger, 1, "PLAIN"), 0);
        assert_eq!(token(&mut stranger, "\0ann\0${env:ANN}"), 58);
        broker.stop();
        let shown = format!("{described:?} {:?}", broker.lines);
        assert!(shown.contains(key) && !shown.contains("sesame"), "{shown}");
    }
}

#[test]
fn a_certificate_names_the_principal_that_acls_judge() {
    let authority = Authority::new();
    let mut broker = (authority.setup().set("ssl.client.auth=requested"))
        .set("authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users=User:CN=zoe,O=shop; User:CN=ann")
        .start();
    let (_, request) = broker
        .connect()
        .encode(0, &ListPartitionReassignmentsRequest::default());
    for (user, code) in [(Some("ann"), 0), (None, 31), (Some("bob"), 31)] {
        let mut stream = authority.connect(&broker, user.map(|it| authority.issue(it)));
        let reply = exchange(&mut stream, &request).unwrap();
        // After the header and the throttle time.
        assert_eq!(reply[9..11], [0, code]);
    }
    broker.stop();
    let denied = broker.events("access.denied");
    let principals: Vec<_> = denied.iter().map(|it| &it["principal"]).collect();
    assert_eq!(principals, ["User:ANONYMOUS", "User:CN=bob"]);
}
