"""Settings by which nodes prove who they are."""

import shlex
from pathlib import Path

from differential.connection import PASSWORD
from harness import install
from harness.brokers import Settings
from harness.process import run

PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
CONTROLLER_LOGIN = "listener.name.controller.plain.sasl.jaas.config"


def key_store(directory: Path, name: str) -> Settings:
    """For a self-signed certificate, which is in NAME.pem."""
    identity = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
    run([install.program("openssl"), "req", "-x509", "-noenc", *shlex.split(identity)], cwd=directory)
    store = directory / f"{name}-store.pem"
    store.write_text((directory / f"{name}.key").read_text() + (directory / f"{name}.pem").read_text())
    return {"ssl.keystore.type": "PEM", "ssl.keystore.location": str(store)}


def trust(directory: Path, name: str) -> Settings:
    return {"ssl.truststore.type": "PEM", "ssl.truststore.location": str(directory / f"{name}.pem")}


def plain_login(user: str, password: str = PASSWORD) -> str:
    return f'{PLAIN} username="{user}" password="{password}" user_node="{PASSWORD}" user_alice="{PASSWORD}";'
