"""TLS, SASL and access rights, against a real broker."""

import asyncio
import time

import pytest
import trustme
import uvloop
from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaConnectionError
from confluent_kafka import Producer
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

from factmill import FactmillError, Mill, Settings
from factmill.application.mill import services_of
from factmill.streams.kafka.connection import Connection
from factmill.streams.kafka.deployment import wanted_topics
from factmill.streams.kafka.topic_metadata import TopicsRequest
from factmill.testing import Harness, commit
from ops.local_kafka import Broker, free_port
from tests.fakes import aws
from tests.fakes.identity_provider import AUDIENCE, IdentityProvider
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
def brokers_provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
def provider(brokers_provider):
    """The identity provider that the broker trusts, as if it had just started."""
    brokers_provider.reset()
    yield brokers_provider
    brokers_provider.reset()


@pytest.fixture(scope="module")
def secure(tmp_path_factory, brokers_provider):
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
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": JAAS.format("scram.ScramLoginModule", ""),
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": JAAS.format("oauthbearer.OAuthBearerLoginModule", ""),
        "listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
        ),
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": "3600000",
        "sasl.oauthbearer.jwks.endpoint.url": brokers_provider.keys_url,
        "sasl.oauthbearer.expected.issuer": brokers_provider.url,
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        "sasl.oauthbearer.clock.skew.seconds": "0",
        "listener.name.sasl_plaintext.plain.connections.max.reauth.ms": "4000",
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": JAAS.format(
            "plain.PlainLoginModule", 'user_guest="guest-secret"'
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:client;User:ada;User:mill",
    }
    scram = ["--add-scram", "SCRAM-SHA-512=[name=ada,password=ada-secret]"]
    java = ["-Xmx1g", f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={brokers_provider.keys_url}"]
    broker = Broker(folder, config=config, listeners=ports, format_options=scram, java_options=java)
    broker.start()
    ca = {"tls_ca": str(folder / "ca.pem")}
    ada = {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": "ada", "sasl_password": "ada-secret"}
    ways = {
        "SSL": ca | {"tls_certificate": str(folder / "client.pem")},
        "SASL_SSL": ca | ada,
        "SASL_PLAINTEXT": {"sasl_username": "guest", "sasl_password": "guest-secret"},
    }
    broker.ways = {name: (f"127.0.0.1:{ports[name]}", kafka) for name, kafka in ways.items()}
    broker.ways["OAUTHBEARER"] = (f"127.0.0.1:{ports['SASL_SSL']}", ca | brokers_provider.settings())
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


def test_an_input_waits_until_it_may_read_its_topic_and_the_stages_go_on(secure, tmp_path):
    address, kafka = secure.ways["SASL_PLAINTEXT"]
    admin = AdminClient({"bootstrap.servers": secure.address})

    def grant(name, rights):
        allow = AclPermissionType.ALLOW
        bindings = [
            AclBinding(kind, name, ResourcePatternType.PREFIXED, "User:guest", "*", operation, allow)
            for kind, operations in rights.items()
            for operation in operations
        ]
        for done in admin.create_acls(bindings).values():
            done.result()

    source = {"name": "desk", "topics": ["desk.tickets"], "map": {"id": "key", "content": "value"}}
    with Deployment(address, tmp_path, kafka=kafka | {"timeout": 4}, inputs=[source]) as deployment:
        grant(deployment.prefix, RIGHTS)
        grant(deployment.prefix, {ResourceType.TOPIC: [AclOperation.CREATE]})
        admin.create_topics([NewTopic("desk.tickets", 1)])["desk.tickets"].result()
        until(lambda: "desk.tickets" in admin.list_topics().topics)
        producer = Producer({"bootstrap.servers": secure.address})
        producer.produce("desk.tickets", key="T-1", value='"Login fails"')
        assert producer.flush(60) == 0
        worker = deployment.start_worker()

        deployment.mill.ingest([commit("a1", "Gateway uses mTLS")], wait=True)
        until(lambda: "the input desk waits, and tries again: Kafka denied access" in worker.log.read_text())
        assert "Kafka denied access" in deployment.mill.status().warnings[0].detail

        grant("desk.", {ResourceType.TOPIC: [AclOperation.READ, AclOperation.DESCRIBE]})

        until(lambda: {fact.content for fact in deployment.mill.facts()} == {"Gateway uses mTLS", "Login fails"})


@pytest.mark.parametrize(
    ("protocol", "change", "cause"),
    [
        ("SASL_SSL", {"sasl_password": "wrong-secret"}, "invalid credentials"),
        ("SASL_SSL", {"tls_ca": None, "tls": True}, "TLS failed: unable to get local issuer"),
        ("SASL_SSL", {"tls_ca": None}, "check the TLS and SASL settings"),
        ("OAUTHBEARER", {"oauth_audience": "billing"}, 'the broker refused the token: {"status":"invalid_token"}'),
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


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_tls_connection_closes_at_once_just_after_a_request(secure, run):
    address, kafka = secure.ways["SSL"]
    options = Connection(Settings.alone(broker=address, kafka=kafka)).options

    async def close_during_a_request():
        """Return False if the broker answered before the connection closed."""
        client = AIOKafkaClient(**options)
        await client.bootstrap()
        await client.ready(client.get_random_node())
        request = asyncio.create_task(client.send(client.get_random_node(), TopicsRequest([])))
        await asyncio.sleep(0)
        async with asyncio.timeout(20):
            await client.close()
        try:
            await request
        except KafkaConnectionError:
            return True
        return False

    for _ in range(10):
        until(lambda: run(close_during_a_request()))


def test_no_request_fails_when_a_session_ends(secure):
    address, kafka = secure.ways["SASL_PLAINTEXT"]
    options = Connection(Settings.alone(broker=address, kafka=kafka)).options

    async def ask_until(client, is_done):
        while not is_done():
            await client.send(client.get_random_node(), TopicsRequest([]))
            await asyncio.sleep(0.002)

    async def outlast_a_stock_client():
        ours, stock = AIOKafkaClient(**options), AIOKafkaClient(**options | {"client_id": "stock"})
        try:
            for client in (ours, stock):
                await client.bootstrap()
                await client.ready(client.get_random_node())
            stock_requests = asyncio.create_task(ask_until(stock, lambda: False))
            # With several callers, the connection has unanswered requests when it is due to be replaced.
            await asyncio.gather(*(ask_until(ours, stock_requests.done) for _ in range(8)))
            await ours.send(ours.get_random_node(), TopicsRequest([]))
            return stock_requests.exception()
        finally:
            await asyncio.gather(ours.close(), stock.close())

    assert isinstance(asyncio.run(outlast_a_stock_client()), KafkaConnectionError)


@pytest.mark.long
def test_work_goes_on_as_tokens_expire_and_after_an_outage_of_the_provider(secure, provider, tmp_path, caplog):
    address, kafka = secure.ways["OAUTHBEARER"]
    kafka = kafka | {"partitions": 1, "oauth_extensions": {"logicalCluster": "lkc-1", "identityPoolId": "pool-A"}}
    provider.lifetime = 3
    sent = []
    with Deployment(address, tmp_path, kafka=kafka) as deployment:
        worker = deployment.start_worker()
        mill = Harness(deployment.mill)

        def send_and_find_one():
            sent.append(f"Gateway {len(sent)} uses mTLS")
            mill.send(commit(f"a{len(sent)}", sent[-1]))
            until(lambda: sent[-1] in [hit.content for hit in mill.mill.search(sent[-1], scope=mill.scope).results])

        until(lambda: "working on partitions" in worker.log.read_text())
        send_and_find_one()
        caplog.clear()
        for _ in range(2):
            all_expired_at = max(provider.expiries)
            while time.time() < all_expired_at:
                send_and_find_one()
        assert "WARNING" not in worker.log.read_text()
        assert caplog.messages == []
        assert worker.log.read_text().count("working on partitions") == 1

        provider.reply = (503, b"")
        until(lambda: time.time() > max(provider.expiries))
        sent.append("Written during the outage")
        with Mill(Settings.alone(**deployment.settings | {"broker": secure.address, "kafka": {}})) as without_token:
            without_token.ingest([commit("outage", sent[-1])], scope=mill.scope)
            assert sent[-1] not in [fact.content for fact in without_token.facts(scope=mill.scope)]
        provider.reply = None
        send_and_find_one()

        assert worker.poll() is None
        assert worker.log.read_text().count(f"{provider.token_url} failed: HTTP 503") == 1
        assert [fact.content for fact in mill.facts()] == sorted(sent)
        assert [update.change for update in mill.content_updates()] == ["added"] * len(sent)


def test_a_token_that_the_broker_refuses_is_replaced(secure, provider):
    address, kafka = secure.ways["OAUTHBEARER"]
    connection = Connection(Settings.alone(broker=address, kafka=kafka))
    provider.reply = (200, {"access_token": "revoked", "expires_in": 3600})
    with pytest.raises(FactmillError, match="the broker refused the token"):
        asyncio.run(connection.probe())

    provider.reply = None

    asyncio.run(connection.probe())


def test_an_msk_token_reaches_the_broker_over_tls(secure, monkeypatch):
    address, kafka = secure.ways["OAUTHBEARER"]
    aws.use_made_up_credentials(monkeypatch)
    monkeypatch.setenv("SSL_CERT_FILE", kafka["tls_ca"])

    # Only MSK can check such a token.
    with pytest.raises(FactmillError, match="the broker refused the token"):
        asyncio.run(Connection(Settings.alone(broker=address, kafka=aws.MSK)).probe())
