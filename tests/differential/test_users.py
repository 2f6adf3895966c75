"""SCRAM credentials, and the SASL requests on a listener that has no SASL."""

from differential import steps
from differential.coverage import every_version
from differential.pair import error_codes, request

SHA_256, SHA_512 = 1, 2


def setting(name, mechanism=SHA_256, iterations=4096):
    return {"Name": name, "Mechanism": mechanism, "Iterations": iterations, "Salt": b"s", "SaltedPassword": b"p"}


def deleting(name, mechanism=SHA_256):
    return {"Name": name, "Mechanism": mechanism}


def alter(*changes):
    upsertions, deletions = ([it for it in changes if ("Salt" in it) == wanted] for wanted in (True, False))
    return request("AlterUserScramCredentials", 0, Deletions=deletions, Upsertions=upsertions)


def describe(*names):
    return request("DescribeUserScramCredentials", 0, Users=[{"Name": name} for name in names])


@every_version("SaslHandshake")
def test_a_handshake_without_sasl(pair, version):
    pair.expect(request("SaslHandshake", version, Mechanism="PLAIN"), "ILLEGAL_SASL_STATE")


@every_version("SaslAuthenticate")
def test_a_token_without_sasl(pair, version):
    pair.expect(request("SaslAuthenticate", version, AuthBytes=b"\0a\0b"), "ILLEGAL_SASL_STATE")


@every_version("AlterUserScramCredentials")
def test_altering_credentials(pair, version):
    user, other = pair.name, pair.name + "-other"
    for changes, error in [
        ([setting("")], "UNACCEPTABLE_CREDENTIAL"),
        ([setting(user, iterations=4095)], "UNACCEPTABLE_CREDENTIAL"),
        ([setting(user, iterations=16385)], "UNACCEPTABLE_CREDENTIAL"),
        ([setting(user, mechanism=3)], "UNSUPPORTED_SASL_MECHANISM"),
        ([setting(user), setting(user, SHA_512)], "DUPLICATE_RESOURCE"),
        ([setting(user), deleting(user, SHA_512)], "RESOURCE_NOT_FOUND"),
        ([deleting("")], "UNACCEPTABLE_CREDENTIAL"),
        ([deleting(user, 0)], "UNSUPPORTED_SASL_MECHANISM"),
        ([deleting(user), setting(other)], "RESOURCE_NOT_FOUND"),
    ]:
        pair.expect(alter(*changes), error)
    pair.expect(alter(setting(other), deleting(other)), "DUPLICATE_RESOURCE")
    pair.where_kafka_fails(alter(setting(user) | {"SaltedPassword": b""}), "UNACCEPTABLE_CREDENTIAL")
    pair.ok(alter())
    pair.ok(alter(deleting(other)))


@every_version("DescribeUserScramCredentials")
def test_describing_credentials(pair, version):
    user, other = pair.name, pair.name + "-other"
    for changes in [
        [setting(user), setting(other, SHA_512, 16384)],
        [setting(user, iterations=5000)],
        [setting(user, SHA_512)],
        [deleting(user), deleting(other, SHA_512)],
        [deleting(user, SHA_512)],
    ]:
        assert not any(error_codes(steps.administer(pair, alter(*changes))))
        pair.send(describe(user, other))
        pair.ok(describe())
    pair.expect(describe(user, user, ""), "DUPLICATE_RESOURCE", "RESOURCE_NOT_FOUND")
    pair.ok(describe().but(Users=None))
