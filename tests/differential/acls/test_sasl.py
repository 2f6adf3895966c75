"""The steps of SASL, taken well and badly."""

import pytest

from differential import build
from differential.connection import PASSWORD
from differential.pair import request


def handshake(mechanism):
    return request("SaslHandshake", 1, Mechanism=mechanism)


def token(text):
    return request("SaslAuthenticate", 2, AuthBytes=text.encode())


FAILED = "SASL_AUTHENTICATION_FAILED"
STORIES = {
    "plain": [(handshake("PLAIN"),), (token(f"\0user0\0{PASSWORD}"),), (build.metadata(12),)],
    "wrong-password": [(handshake("PLAIN"),), (token("\0user0\0wrong"), FAILED)],
    "as-another": [(handshake("PLAIN"),), (token(f"user1\0user0\0{PASSWORD}"), FAILED)],
    "unknown-user": [(handshake("SCRAM-SHA-256"),), (token("n,,n=nobody,r=a"), FAILED)],
    "disabled-mechanism": [(handshake("SCRAM-SHA-512"), "UNSUPPORTED_SASL_MECHANISM")],
    "no-handshake": [(build.metadata(12), "closed")],
}


@pytest.mark.parametrize("story", STORIES)
def test_authenticating(pair, story):
    stranger = pair.as_user(None)
    for sent, *errors in STORIES[story]:
        stranger.expect(sent, *errors)


def test_a_request_in_place_of_a_token(pair):
    stranger = pair.as_user(None)
    stranger.ok(handshake("PLAIN"))
    stranger.errors_apart("out-of-turn", build.metadata(13), kafka="ILLEGAL_SASL_STATE", klamm="closed")
