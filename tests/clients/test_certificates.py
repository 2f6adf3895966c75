"""Stores and certificates as keytool and OpenSSL make them."""

import os
import shlex
import socket
import ssl
import struct
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from harness import install
from harness.brokers import BROKERS, Klamm
from harness.process import PATIENCE_SECONDS, run, wait_for

API_VERSIONS = struct.pack(">ihhih", 10, 18, 0, 7, -1)
VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
P256, P521 = (f"-newkey ec -pkeyopt ec_paramgen_curve:{curve}" for curve in ("P-256", "P-521"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """`NAME.pem` is a certificate and `NAME.key` its key."""
    directory = tmp_path_factory.mktemp("certificates")
    (directory / "v3.ext").write_text("subjectAltName=IP:127.0.0.1")

    def openssl(arguments):
        run([install.program("openssl"), *shlex.split(arguments)], cwd=directory)

    def keytool(arguments):
        run([install.program("keytool", "default-jdk-headless"), *shlex.split(arguments)], cwd=directory)

    def self_signed(name, key, options=""):
        openssl(f"req -x509 -noenc {key} {options} -subj /CN={name} -keyout {name}.key -out {name}.pem")

    def signed(name, key, issuer, options="-extfile v3.ext"):
        openssl(f"req -new -noenc {key} -subj /CN={name} -keyout {name}.key -out request")
        openssl(f"x509 -req -in request -CA {issuer}.pem -CAkey {issuer}.key {options} -out {name}.pem")

    self_signed("ca", "-newkey rsa:2048")
    self_signed("ca521", P521)
    self_signed("own", P256)
    self_signed("own-leaf", P256, "-addext basicConstraints=CA:FALSE")
    self_signed("stranger", P256)
    # The name of the trusted authority, with another key.
    openssl(f"req -x509 -noenc {P256} -subj /CN=ca -keyout impostor.key -out impostor.pem")
    signed("broker", "-newkey rsa:2048", "ca")
    signed("v1", P256, "ca", "")
    signed("p521", P521, "ca")
    signed("by-p521", P256, "ca521")
    signed("by-leaf", P256, "own-leaf")
    signed("forged-v1", P256, "impostor", "")
    signed("expired", P256, "ca", "-days -1")
    trusted = [(directory / f"{name}.pem").read_text() for name in ("ca", "ca521", "own", "own-leaf")]
    (directory / "trusted.pem").write_text("".join(trusted))

    export = "pkcs12 -export -passout pass:sesame"
    openssl(f"{export} -in broker.pem -inkey broker.key -certfile ca.pem -name broker -out openssl.p12")
    openssl(f"{export} -legacy -in broker.pem -inkey broker.key -out legacy.p12")
    openssl(f"{export} -nokeys -in ca.pem -out openssl-trusted.p12")
    openssl("pkcs8 -topk8 -in broker.key -passout pass:sesame-key -out encrypted.pem")
    with (directory / "encrypted.pem").open("a") as store:
        store.write((directory / "broker.pem").read_text())
    convert = "-importkeystore -srckeystore openssl.p12 -srcstorepass sesame -deststorepass sesame -alias broker"
    keytool(f"{convert} -deststoretype JKS -destkeypass sesame-key -destkeystore keytool.jks")
    keytool(f"{convert} -destkeystore keytool.p12")
    for kind, name in (("JKS", "trusted.jks"), ("PKCS12", "trusted.p12")):
        keytool(f"-importcert -noprompt -file ca.pem -storetype {kind} -storepass sesame -keystore {name}")
    whole = (directory / "keytool.jks").read_bytes()
    # The count of the key's certificates stands before the first one's type.
    count = whole.index(b"\0\5X.509") - 4
    (directory / "damaged.jks").write_bytes(whole[:count] + b"\xff" + whole[count + 1 :])
    return directory


def store(files, role, name, kind=None, password="sesame"):
    settings = {"location": files / name, "type": kind, "password": password}
    return {f"ssl.{role}.{key}": str(value) for key, value in settings.items() if value}


def is_served(broker, files, client, version=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(files / "ca.pem")
    context.minimum_version = context.maximum_version = version
    if client:
        context.load_cert_chain(files / f"{client}.pem", files / f"{client}.key")
    with closing(socket.create_connection(("127.0.0.1", broker.secure_port), PATIENCE_SECONDS)) as plain:
        try:
            with context.wrap_socket(plain, server_hostname="127.0.0.1") as secure:
                secure.sendall(API_VERSIONS)
                return bool(secure.recv(1))
        except (ssl.SSLError, ConnectionError):
            return False


@pytest.fixture
def start_secure(pytestconfig, tmp_path):
    kind = BROKERS[pytestconfig.getoption("broker")]
    return lambda settings: kind(tmp_path / "broker", {"ssl.client.auth": "required"} | settings, "SSL")


def test_the_client_certificates_that_java_takes(start_secure, files):
    settings = store(files, "keystore", "keytool.p12") | store(files, "truststore", "trusted.pem", "PEM", None)
    causes = {
        "stranger": "is not in the trust store",
        "by-leaf": "CA:TRUE",
        "forged-v1": "no authority in the trust store",
        "expired": "has expired",
    }
    with start_secure(settings) as broker:
        for version in VERSIONS:
            for client in ("broker", "v1", "own", "own-leaf", "p521", "by-p521"):
                assert is_served(broker, files, client, version), (client, version)
            for client in (None, *causes):
                assert not is_served(broker, files, client, version), (client, version)

        def are_causes_logged():
            lines = broker.process.lines()
            return all(any(f"CN={name}" in it and cause in it for it in lines) for name, cause in causes.items())

        if isinstance(broker, Klamm):
            wait_for("each cause in the log", are_causes_logged, broker.process)


@pytest.mark.parametrize(
    ("keys", "key_password", "trusted"),
    [
        (("keytool.jks",), "sesame-key", ("trusted.jks", None, None)),
        (("openssl.p12", "PKCS12"), None, ("trusted.p12",)),
        (("legacy.p12", "PKCS12"), "sesame", ("trusted.jks", "JKS")),
        pytest.param(
            ("encrypted.pem", "PEM", None), "sesame-key", ("openssl-trusted.p12",), marks=pytest.mark.klamm_only
        ),
    ],
)
def test_stores(start_secure, files, keys, key_password, trusted):
    settings = store(files, "keystore", *keys) | store(files, "truststore", *trusted)
    with start_secure(settings | ({"ssl.key.password": key_password} if key_password else {})) as broker:
        assert is_served(broker, files, "v1")
        assert not is_served(broker, files, "stranger")


def test_only_the_listed_cipher_suites_are_offered(start_secure, files):
    settings = {
        "ssl.client.auth": "none",
        "ssl.enabled.protocols": "TLSv1.3,TLSv1.2,TLSv1.1,TLSv1",
        "ssl.cipher.suites": "TLS_AES_256_GCM_SHA384",
    }
    with start_secure(settings | store(files, "keystore", "keytool.p12")) as broker:
        assert [is_served(broker, files, None, version) for version in VERSIONS] == [False, True]


@pytest.mark.klamm_only
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (("keytool.jks", None, "sesame-wrong"), "the store's password"),
        (("keytool.p12", None, "sesame-wrong"), "the store's password"),
        (("keytool.jks",), "ssl.key.password"),
        (("encrypted.pem", "PEM"), "ssl.key.password"),
        (("encrypted.pem",), "type to PEM"),
        (("keytool.jks", "PEM"), "type to JKS"),
        (("damaged.jks",), "damaged"),
        (("trusted.p12",), "no PRIVATE KEY"),
        (("v3.ext",), "neither JKS nor PKCS#12"),
    ],
)
def test_a_check_names_what_is_wrong_with_a_store(files, keys, cause):
    settings = {"listeners": "SSL://127.0.0.1:0"} | store(files, "keystore", *keys)
    command = [Path(os.environ["KLAMM_BIN"]), "--check", *(f"--override={k}={v}" for k, v in settings.items())]
    checked = subprocess.run(command, capture_output=True, text=True, check=False)
    assert checked.returncode == 1
    assert "ssl.keystore.location" in checked.stderr
    assert cause in checked.stderr
    assert "sesame" not in checked.stderr


@pytest.mark.klamm_only
@pytest.mark.parametrize("kind", sorted(BROKERS))
def test_the_commands_log_in_with_java_stores(tmp_path, files, kind):
    """Before a login, Apache Kafka takes fewer requests than Klamm does."""
    module = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    own = store(files, "keystore", "keytool.p12") | store(files, "truststore", "trusted.p12")
    own |= {"sasl.enabled.mechanisms": "PLAIN", "listener.name.sasl_ssl.ssl.client.auth": "required"}
    own |= {"listener.name.sasl_ssl.plain.sasl.jaas.config": f'{module} user_ann="sesame";'}
    client = store(files, "keystore", "keytool.jks") | store(files, "truststore", "trusted.jks")
    client |= {"ssl.key.password": "sesame-key", "security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"}
    with BROKERS[kind](tmp_path / "broker", own, "SASL_SSL") as broker:

        def create_topic(password):
            login = {"sasl.jaas.config": f'{module} username="ann" password="{password}";'}
            (tmp_path / "client").write_text("".join(f"{key}={value}\n" for key, value in (client | login).items()))
            flags = ["--bootstrap", broker.secure_address, "--command-config", tmp_path / "client"]
            return run([os.environ["KLAMM_BIN"], "topic", "create", "secret", *flags])

        assert create_topic("sesame").startswith("created secret")
        with pytest.raises(RuntimeError, match="SASL_AUTHENTICATION_FAILED"):
            create_topic("guess")
