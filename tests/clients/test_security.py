"""Clients run transactions over SASL_SSL with SCRAM, with the fewest permissions that will do."""

import re
from dataclasses import replace

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from clients.catalog import cases
from clients.records import assert_exactly_once, has_committed, numbered
from harness import install
from harness.brokers import BROKERS, Kafka
from harness.observer import Observer
from harness.process import run, wait_for

USER, PASSWORD = "copier", "sesame"
SOURCE, GROUP, TARGET = "source", "copier", "target"
QUICK = ["java-4.4.0", "confluent", "franz-go"]

# With what each client's own words for the denial have in common.
NEEDS = {
    "source": (ResourceType.TOPIC, SOURCE, AclOperation.READ, "topic.?authorization|authorized to access topics"),
    "group": (ResourceType.GROUP, GROUP, AclOperation.READ, "group.?authorization"),
    "target": (ResourceType.TOPIC, TARGET, AclOperation.WRITE, "topic.?authorization|access topics|failed delivery"),
    "id": (ResourceType.TRANSACTIONAL_ID, GROUP, AclOperation.WRITE, "transactional.?id.?authorization"),
}


@pytest.fixture
def certificate(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    identity = ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
    run([install.program("openssl"), "req", "-x509", "-noenc", *identity, "-keyout", key, "-out", certificate])
    (tmp_path / "keystore.pem").write_text(key.read_text() + certificate.read_text())
    return certificate


@pytest.fixture
def broker(pytestconfig, tmp_path, certificate):
    """The observer comes in by the plaintext listener, as a super user."""
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(certificate.with_name("keystore.pem")),
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with BROKERS[pytestconfig.getoption("broker")](tmp_path / "broker", settings, "SASL_SSL") as running:
        yield running


def logged_in(client, certificate, password=PASSWORD):
    return replace(client, environment={"TRUSTED": str(certificate), "SCRAM_USER": USER, "SCRAM_PASSWORD": password})


@pytest.fixture
def start_copying(broker, processes, certificate, client):
    def start(records, needs, password=PASSWORD):
        observer = Observer(broker)
        user = UserScramCredentialUpsertion(
            USER, ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), PASSWORD.encode()
        )
        observer.admin.alter_user_scram_credentials([user])[USER].result()
        acls = [
            AclBinding(kind, name, ResourcePatternType.LITERAL, f"User:{USER}", "*", operation, AclPermissionType.ALLOW)
            for kind, name, operation, _ in (NEEDS[need] for need in needs)
        ]
        for created in observer.admin.create_acls(acls).values():
            created.result()
        for topic in (SOURCE, TARGET):
            observer.create_topic(topic, 2)
        observer.write(SOURCE, records)
        copier = logged_in(client, certificate, password).start(
            processes, "copy", broker.secure_address, SOURCE, GROUP, TARGET
        )
        copier.close_stdin()
        return copier

    return start


@pytest.mark.parametrize(
    "client", cases([*QUICK, "java-3.9.1", "java-4.4.0-kip848", "confluent-kip848", "franz-go-kip848"], quick=QUICK)
)
def test_an_exactly_once_copy(observer, start_copying):
    # Some fetches are then many TLS records long.
    records = [*numbered(range(1000)), *((f"large-{number}", str(number) * 200_000) for number in range(4))]
    copier = start_copying(records, NEEDS)
    originals = observer.read(SOURCE)
    wait_for("the copy", lambda: has_committed(observer, GROUP, SOURCE, originals), copier)
    observer.wait_until_stable(TARGET)
    assert_exactly_once(observer.read(TARGET), records)


def await_complaint(copier, pattern):
    wait_for(pattern, lambda: re.search(pattern, copier.stderr.read_text(), re.IGNORECASE))


@pytest.mark.parametrize("missing", NEEDS)
@pytest.mark.parametrize("client", cases(QUICK, quick=[]))
def test_no_permission_can_be_spared(observer, start_copying, missing):
    copier = start_copying(numbered(range(10)), NEEDS.keys() - {missing})
    await_complaint(copier, NEEDS[missing][-1])
    assert observer.read(TARGET) == []


@pytest.mark.parametrize("client", cases(QUICK, quick=[]))
def test_a_wrong_password(start_copying):
    await_complaint(start_copying(numbered(range(1)), NEEDS, password="wrong"), "authentication.failed")


@pytest.mark.full
@pytest.mark.klamm_only
@pytest.mark.parametrize("client", cases(["confluent"], quick=[]))
def test_users_and_acls_move_to_kafka_and_back(broker, observer, processes, certificate, client, start_copying):
    def acls(admin, kind=ResourceType.ANY):
        wanted = AclBindingFilter(
            kind, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
        )
        return wanted, sorted(admin.describe_acls(wanted).result())

    copier = start_copying(numbered(range(10)), NEEDS)
    wait_for("the copy", lambda: len(observer.read(TARGET)) == 10, copier)
    copier.kill()
    _, before = acls(observer.admin)
    broker.stop()

    with Kafka(broker.data.parent, broker.settings, "SASL_SSL") as kafka:
        visitor = Observer(kafka)
        assert acls(visitor.admin)[1] == before
        # Kafka takes the password that Klamm stored.
        logged_in(client, certificate).produce(processes, kafka.secure_address, TARGET, [("key", "value")])
        groups, (removed,) = acls(visitor.admin, ResourceType.GROUP)
        visitor.admin.delete_acls([groups])[groups].result()
        added = AclBinding(
            ResourceType.TOPIC,
            "a",
            ResourcePatternType.PREFIXED,
            "User:*",
            "::/0",
            AclOperation.ALL,
            AclPermissionType.DENY,
        )
        visitor.admin.create_acls([added])[added].result()

    broker.start()
    assert acls(observer.admin)[1] == sorted({*before, added} - {removed})
