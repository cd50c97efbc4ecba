import subprocess

import pytest
from click.testing import CliRunner

import tfmini as tf
from tests.support.hosts import require_program
from tfmini_tools.cli import main


def as_client(settings):
    return {name: value.replace("/task.", "/client.") for name, value in settings.items()}


def without_certificate(settings):
    return {name: value for name, value in settings.items() if name[-4:] not in ("CERT", "_KEY")}


def add_one(servers):
    with tf.Graph().as_default(), tf.device("/job:ps"):
        total = tf.Variable(0)
        with tf.Session(servers.remote_target()) as session:
            if not session.run(tf.is_variable_initialized(total)):
                session.run(total.initializer)
            return session.run(total.assign_add(1))


def test_mutual_tls_admits_only_its_own_set(start_servers, make_certs, using):
    ours, theirs = make_certs("ours"), make_certs("theirs")
    using(**ours)
    servers = start_servers(worker=1, ps=1)
    assert add_one(servers) == 1
    for settings, cause in [
        ({}, "it uses TLS"),
        (theirs, "not signed by TFMINI_TLS_CA"),
        ({**theirs, "TFMINI_TLS_CA": ours["TFMINI_TLS_CA"]}, "does not accept the certificate"),
        (without_certificate(ours), "needs a certificate"),
        ({**ours, "TFMINI_TLS_NAME": "elsewhere"}, "for another name"),
    ]:
        using(**settings)
        with pytest.raises(tf.errors.UnauthenticatedError, match=cause):
            add_one(servers)
    using(**as_client(ours))
    assert add_one(servers) == 2


def test_tls_with_a_token_needs_no_client_certificate(start_servers, make_certs, using):
    settings = {**make_certs("set"), "TFMINI_TLS_MUTUAL": "0", "TFMINI_TOKEN": "secret"}
    using(**settings)
    servers = start_servers(worker=1, ps=1)
    using(**{**without_certificate(settings), "TFMINI_TOKEN": "wrong"})
    with pytest.raises(tf.errors.UnauthenticatedError, match="token"):
        add_one(servers)
    using(**without_certificate(settings))
    assert add_one(servers) == 1


def test_a_caller_with_tls_refuses_a_plain_task_and_a_client_posing_as_one(
    start_servers, make_certs, using
):
    settings = make_certs("set")
    plain = start_servers(worker=1, ps=1)
    using(**as_client(settings))
    posing = start_servers(worker=1, ps=1)
    using(**settings)
    for servers, cause in [(plain, "does not use TLS"), (posing, "its certificate")]:
        with pytest.raises(tf.errors.UnauthenticatedError, match=cause):
            add_one(servers)


def test_half_a_set_stops_the_task_from_starting(make_certs, using):
    ours, theirs = make_certs("ours"), make_certs("theirs")
    for settings, cause in [
        ({**ours, "TFMINI_TLS_CA": ""}, "needs TFMINI_TLS_CA"),
        (without_certificate(ours), "no certificate to serve with"),
        ({**ours, "TFMINI_TLS_KEY": theirs["TFMINI_TLS_KEY"]}, "unusable"),
        ({**ours, "TFMINI_TLS_KEY": ours["TFMINI_TLS_CERT"]}, "holds no private key"),
    ]:
        using(**settings)
        with pytest.raises(tf.errors.OpError, match=cause):
            tf.train.Server.create_local_server()


def test_certs_keeps_keys_private_and_overwrites_nothing(make_certs, tmp_path):
    assert "TFMINI_TLS_NAME" not in make_certs("set", "--host", "a.example", "--host", "10.0.0.1")
    before = {path: path.read_bytes() for path in (tmp_path / "set").iterdir()}
    assert {path.stat().st_mode & 0o077 for path in before if path.suffix == ".key"} == {0}
    for flags, cause in [([], "exists"), (["--host", "a:2222"], "without a port")]:
        result = CliRunner().invoke(main, ["certs", str(tmp_path / "set"), *flags])
        assert result.exit_code and cause in result.output
    assert before == {path: path.read_bytes() for path in before}


KEYS = {
    "RSA": "rsa:2048",
    "P-256": "ec -pkeyopt ec_paramgen_curve:P-256",
    "P-384": "ec -pkeyopt ec_paramgen_curve:P-384",
    "P-521": "ec -pkeyopt ec_paramgen_curve:P-521",
    "secp256k1": "ec -pkeyopt ec_paramgen_curve:secp256k1",
    "RSA-PSS": "rsa-pss",
    "Ed25519": "ed25519",
    "Ed448": "ed448",
}


def own_set(folder, authority, key):
    """The settings for a certificate from the user's own authority, with keys of these kinds."""
    require_program("openssl")
    signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:task"
    for name, kind, flags in [("ca", authority, ""), ("task", key, signed)]:
        files = f"-keyout {name}.key -out {name}.pem"
        command = f"openssl req -x509 -nodes -newkey {KEYS[kind]} -subj /CN={name} {files} {flags}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    chain = folder / "chain.pem"
    chain.write_text((folder / "task.pem").read_text() + (folder / "ca.pem").read_text())
    return {
        "TFMINI_TLS_CA": folder / "ca.pem",
        "TFMINI_TLS_CERT": chain,
        "TFMINI_TLS_KEY": folder / "task.key",
        "TFMINI_TLS_NAME": "task",
    }


@pytest.mark.parametrize(
    ("authority", "key"), [("P-521", "RSA"), ("Ed25519", "P-256"), ("RSA", "P-384")]
)
def test_the_keys_that_grpc_can_use_work(start_servers, using, tmp_path, authority, key):
    using(**own_set(tmp_path, authority, key))
    assert add_one(start_servers(worker=1, ps=1)) == 1


@pytest.mark.parametrize("key", ["Ed25519", "Ed448", "P-521", "secp256k1", "RSA-PSS"])
def test_any_other_key_is_refused_before_a_handshake(start_servers, using, tmp_path, key):
    servers = start_servers(worker=1, ps=1)
    using(**own_set(tmp_path, "P-256", key))
    for use in (tf.train.Server.create_local_server, lambda: add_one(servers)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"kind of key.*RSA, P-256"):
            use()


@pytest.mark.parametrize("authority", ["Ed448", "secp256k1", "RSA-PSS"])
def test_an_authority_that_grpc_cannot_check_is_named(start_servers, using, tmp_path, authority):
    using(**own_set(tmp_path, authority, "P-256"))
    with pytest.raises(tf.errors.UnauthenticatedError, match="signed with a kind of key"):
        add_one(start_servers(worker=1, ps=1))
