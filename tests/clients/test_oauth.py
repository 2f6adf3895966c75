"""SASL OAUTHBEARER, with tokens that the test signs and a key server that it runs."""

import base64
import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from confluent_kafka import Producer
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from differential.connection import CLOSED, Connection
from harness.brokers import Klamm
from harness.process import PATIENCE_SECONDS, wait_for

pytestmark = pytest.mark.klamm_only

PLAIN_USERS = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_bob="sesame";'


def encoded(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).decode().rstrip("=")


class Key:
    def __init__(self, name):
        self.name, self._private = name, rsa.generate_private_key(65537, 2048)
        modulus = self._private.public_key().public_numbers().n.to_bytes(256)
        self.public = {"kty": "RSA", "use": "sig", "kid": name, "n": encoded(modulus), "e": "AQAB"}

    def token(self, header=None, **claims):
        """A claim of `None` is left out."""
        claims = {"sub": "ann", "aud": "klamm", "iss": "issuer", "exp": int(time.time()) + 3600} | claims
        present = {name: value for name, value in claims.items() if value is not None}
        signed = f"{encoded({'alg': 'RS256', 'kid': self.name} | (header or {}))}.{encoded(present)}"
        return f"{signed}.{encoded(self._private.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


KEY, OTHER_KEY = Key("one"), Key("two")


@pytest.fixture
def key_server():
    """It answers only while `is_up` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.is_asked.set()
            server.is_up.wait()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": [{"kty": "unknown"}, *server.keys]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.is_up, server.is_asked = [KEY.public], threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/keys"
        server.is_up.set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.is_up.set()
        server.shutdown()


def broker_with(directory, url, **more):
    settings = {
        "sasl.enabled.mechanisms": "OAUTHBEARER,PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": PLAIN_USERS,
        "sasl.oauthbearer.jwks.endpoint.url": url,
        "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms": "100",
        "sasl.oauthbearer.expected.audience": "other,klamm",
        "sasl.oauthbearer.expected.issuer": "issuer",
        "sasl.oauthbearer.clock.skew.seconds": "0",
        "connection.failed.authentication.delay.ms": "0",
    }
    return Klamm(directory / "broker", settings | more, "SASL_PLAINTEXT")


@pytest.fixture
def broker(tmp_path, key_server):
    with broker_with(tmp_path, key_server.url) as running:
        yield running


def authenticate(connection, token):
    """The broker's last reply."""
    connection.ask("SaslHandshake", 1, {"Mechanism": "OAUTHBEARER"})
    reply = connection.ask("SaslAuthenticate", 2, {"AuthBytes": f"n,,\1auth=Bearer {token}\1\1".encode()})
    return connection.ask("SaslAuthenticate", 2, {"AuthBytes": b"\1"}) if reply["AuthBytes"] else reply


def is_let_in(broker, token):
    with closing(Connection(broker.secure_port)) as connection:
        return authenticate(connection, token)["ErrorCode"] == "NONE"


def test_a_bad_token_is_refused_with_its_cause_in_the_log(broker):
    assert is_let_in(broker, KEY.token())
    unsigned = KEY.token({"alg": "none"}).rpartition(".")[0] + "."
    refusals = [
        (KEY.token(exp=1), "it has expired"),
        (KEY.token(nbf=2**40), "not valid yet"),
        (unsigned, "it is not signed"),
        (OTHER_KEY.token({"kid": KEY.name}), "its signature is wrong"),
        (KEY.token({"alg": "HS256"}), "its signature is wrong"),
        (OTHER_KEY.token(), "lacks the key"),
        (KEY.token(aud="stranger"), "its audience"),
        (KEY.token(iss="stranger"), "its issuer"),
        *((KEY.token(**{claim: None}), "it lacks") for claim in ("exp", "sub", "aud", "iss")),
        ("not-a-token-at-all", "not a JWT"),
    ]
    for count, (token, cause) in enumerate(refusals):
        assert not is_let_in(broker, token)
        logged = wait_for("the refusal", lambda count=count: broker.events("oauth.token_refused")[count:])
        assert cause in logged[0]["message"]
    log = broker.process.stdout.read_text()
    assert not [part for token, _ in refusals for part in token.split(".") if part and part in log]


def test_a_key_server_that_hangs_stalls_no_login(broker, key_server):
    key_server.is_up.clear()
    key_server.is_asked.clear()
    key_server.keys.append(OTHER_KEY.public)
    assert not is_let_in(broker, OTHER_KEY.token())
    assert key_server.is_asked.wait(PATIENCE_SECONDS)
    assert is_let_in(broker, KEY.token())
    with closing(Connection(broker.secure_port, "bob")) as plain:
        assert plain.ask("Metadata", 12, {})["Brokers"]
    assert not broker.events("oauth.keys_failed"), "the logins waited for the reading to time out"
    key_server.is_up.set()
    wait_for("the new key", lambda: is_let_in(broker, OTHER_KEY.token()))


def test_the_broker_starts_before_its_key_server(tmp_path, key_server):
    key_server.is_up.clear()
    with broker_with(tmp_path, key_server.url) as broker:
        assert not is_let_in(broker, KEY.token())
        key_server.is_up.set()
        wait_for("the keys", lambda: is_let_in(broker, KEY.token()))


def test_a_session_lasts_as_long_as_its_token_and_is_renewed_by_the_same_user(broker):
    with closing(Connection(broker.secure_port)) as connection:
        assert 3_000_000 < authenticate(connection, KEY.token())["SessionLifetimeMs"] <= 3_600_000
        assert authenticate(connection, KEY.token(sub="eve"))["ErrorCode"] == "SASL_AUTHENTICATION_FAILED"
    with closing(Connection(broker.secure_port)) as connection:
        authenticate(connection, KEY.token())
        assert authenticate(connection, KEY.token(exp=int(time.time()) + 3))["ErrorCode"] == "NONE"
        wait_for("the session to end", lambda: connection.ask("Metadata", 12, {}) == CLOSED)


def test_a_real_client_logs_in_with_keys_from_a_file(tmp_path):
    keys = tmp_path / "keys.json"
    keys.write_text(json.dumps({"keys": [KEY.public]}), encoding="utf-8-sig")
    with broker_with(tmp_path, keys.as_uri()) as broker:
        login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}
        login |= {"oauth_cb": lambda _: (KEY.token(), time.time() + 3600)}
        producer, errors = Producer({"bootstrap.servers": broker.secure_address} | login), []
        producer.produce("orders", "value", on_delivery=lambda error, _: errors.append(error))
        assert (producer.flush(PATIENCE_SECONDS), errors) == (0, [None])
