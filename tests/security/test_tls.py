import pytest
from click.testing import CliRunner

import tfmini as tf
from tfmini.cli import main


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
