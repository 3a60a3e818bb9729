"""TLS, SASL and access rights, against a real broker."""

import pytest
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)
from cryptography.hazmat.primitives import serialization

from factmill import FactmillError
from factmill.application.mill import services_of
from factmill.streams.kafka.deployment import wanted_topics
from factmill.testing import Harness, commit
from ops.local_kafka import Broker, free_port
from tests.support import Deployment, factmill, until

pytestmark = pytest.mark.services
JAAS = "org.apache.kafka.common.security.{} required {};"
# What docs/kafka.md says to grant.
RIGHTS = {
    ResourceType.TOPIC: [AclOperation.READ, AclOperation.WRITE, AclOperation.DESCRIBE_CONFIGS],
    ResourceType.GROUP: [AclOperation.READ],
    ResourceType.TRANSACTIONAL_ID: [AclOperation.WRITE],
}


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name, identity in {"server": "127.0.0.1", "client": "client.example"}.items():
        issued = authority.issue_cert(identity, common_name=name, organization_name="o", organization_unit_name="u")
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (folder / f"{name}.pem").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
    ports = {name: free_port() for name in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
    config = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:.*CN=([a-z]+).*/$1/",
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": JAAS.format("scram.ScramLoginModule", ""),
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": JAAS.format(
            "plain.PlainLoginModule", 'user_guest="guest-secret"'
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:client;User:ada",
    }
    scram = ["--add-scram", "SCRAM-SHA-512=[name=ada,password=ada-secret]"]
    broker = Broker(folder, config=config, listeners=ports, format_options=scram)
    broker.start()
    ca = {"tls_ca": str(folder / "ca.pem")}
    ada = {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": "ada", "sasl_password": "ada-secret"}
    ways = {
        "SSL": ca | {"tls_certificate": str(folder / "client.pem")},
        "SASL_SSL": ca | ada,
        "SASL_PLAINTEXT": {"sasl_username": "guest", "sasl_password": "guest-secret"},
    }
    broker.ways = {name: (f"127.0.0.1:{ports[name]}", kafka) for name, kafka in ways.items()}
    yield broker
    broker.kill()


def works(deployment):
    deployment.start_worker()
    mill = Harness(deployment.mill)
    mill.send(commit("a1", "Gateway uses mTLS"))
    return [fact.content for fact in mill.facts()] == ["Gateway uses mTLS"]


@pytest.mark.parametrize("protocol", ["SSL", "SASL_SSL"])
def test_clients_and_workers_connect_securely(secure, tmp_path, protocol):
    address, kafka = secure.ways[protocol]
    with Deployment(address, tmp_path, kafka=kafka) as deployment:
        assert works(deployment)


def test_a_user_who_may_not_create_topics_works_with_the_documented_rights(secure, tmp_path):
    address, kafka = secure.ways["SASL_PLAINTEXT"]
    admin = AdminClient({"bootstrap.servers": secure.address})
    with Deployment(address, tmp_path, kafka=kafka) as deployment:
        with pytest.raises(FactmillError, match=r"cannot create the topic .*`factmill topics` lists"):
            deployment.mill.status()

        prefix, allow = deployment.prefix, AclPermissionType.ALLOW
        grants = [
            AclBinding(kind, prefix, ResourcePatternType.PREFIXED, "User:guest", "*", operation, allow)
            for kind, operations in RIGHTS.items()
            for operation in operations
        ]
        wanted = wanted_topics(services_of(deployment.mill).topology, 2)
        topics = [NewTopic(prefix + topic.name, count, config=config) for topic, (count, config) in wanted.items()]
        for create, things in ((admin.create_acls, grants), (admin.create_topics, topics)):
            for done in create(things).values():
                done.result()
        # The broker learns of both from the controller, in that order.
        until(lambda: {topic.topic for topic in topics} <= admin.list_topics().topics.keys())

        assert works(deployment)


@pytest.mark.parametrize(
    ("protocol", "change", "cause"),
    [
        ("SASL_SSL", {"sasl_password": "wrong-secret"}, "invalid credentials"),
        ("SASL_SSL", {"tls_ca": None, "tls": True}, "TLS failed: unable to get local issuer"),
        ("SASL_SSL", {"tls_ca": None}, "check the TLS and SASL settings"),
        ("SASL_PLAINTEXT", {"sasl_username": None, "sasl_password": None}, "check the TLS and SASL settings"),
    ],
)
def test_wrong_credentials_are_one_line_without_the_secret(secure, tmp_path, protocol, change, cause):
    address, kafka = secure.ways[protocol]

    [line] = factmill(
        "status", env=Deployment(address, tmp_path, kafka=kafka | change).env, status=1
    ).stderr.splitlines()

    assert address in line
    assert cause in line
    assert "-secret" not in line
