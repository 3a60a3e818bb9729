"""Reaching the brokers: addresses, TLS and SASL, and what to say when that fails."""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property, partial
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn

from factmill.errors import FactmillError, StorageError, UsageError, advice_to_install
from factmill.processors.step import Record
from factmill.processors.topics import PUBLIC
from factmill.settings import Settings
from factmill.settings.kafka import Kafka
from factmill.streams.kafka.aiokafka_hooks import (
    abandon,
    bound_decompressed_fetches,
    log_ends,
    position_of,
    stop_consumer,
    tolerate_empty_markers,
)
from factmill.streams.kafka.security_hooks import CLIENT_ID, mend_secure_connections
from factmill.streams.kafka.tokens import SharedToken

BATCH_BYTES = 2**20
FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)
INCURABLE = (*FORBIDDEN, errors.InvalidSessionTimeoutError, errors.InvalidTransactionTimeout)
"""Trying again does not help with these."""
# Once a producer has been fenced, aiokafka asserts on its own transaction state, or calls a send illegal.
BROKER_FAILURES = (
    errors.KafkaError,
    TimeoutError,
    ConnectionError,
    ssl.SSLError,
    AssertionError,
    errors.IllegalOperation,
)
_FIRST_CONTACT_SECONDS = 5
_INTERNAL_CODEC = "zstd"

# In a program that has set up no logging, aiokafka's routine retries would be printed.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


class CompressingProducer(AIOKafkaProducer):
    """A producer that tells `send_all` each topic's codec. aiokafka has one codec for all topics."""

    def __init__(self, codecs: Mapping[str, str], **options: Any) -> None:
        super().__init__(**options)
        self._codecs = codecs

    def codec_of(self, topic: str) -> str:
        """Only factmill reads its internal topics and changelogs, so they are always compressed."""
        return self._codecs.get(topic, _INTERNAL_CODEC)


class Connection:
    """Makes clients. They belong to the event loop that asks for them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.address = settings.broker or ""
        self.timeout = settings.kafka.timeout
        self._tokens = _shared_token(settings.kafka)
        tolerate_empty_markers()
        bound_decompressed_fetches()
        mend_secure_connections()

    @cached_property
    def security(self) -> dict[str, Any]:
        """The clients' options for TLS and SASL. Raises UsageError if a certificate cannot be loaded."""
        kafka = self.settings.kafka
        options: dict[str, Any] = {"security_protocol": "PLAINTEXT"}
        if kafka.tls or kafka.tls_ca or kafka.tls_certificate or kafka.sasl_mechanism == "AWS_MSK_IAM":
            try:
                context = ssl.create_default_context(cafile=kafka.tls_ca)
                if kafka.tls_certificate:
                    context.load_cert_chain(kafka.tls_certificate, kafka.tls_key, password="")
            except OSError as error:
                raise UsageError(f"bad setting kafka.tls_ca, tls_certificate or tls_key: {error}") from None
            options = {"security_protocol": "SSL", "ssl_context": context}
        if self._tokens:
            options |= {
                "security_protocol": "SASL_" + options["security_protocol"],
                "sasl_mechanism": "OAUTHBEARER",
                "sasl_oauth_token_provider": self._tokens,
            }
        elif kafka.sasl_password is not None:
            options |= {
                "security_protocol": "SASL_" + options["security_protocol"],
                "sasl_mechanism": kafka.sasl_mechanism,
                "sasl_plain_username": kafka.sasl_username,
                "sasl_plain_password": kafka.sasl_password.get_secret_value(),
            }
        return options

    @property
    def options(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.address.split(","),
            "client_id": CLIENT_ID,
            "request_timeout_ms": int(self.timeout * 3000),
            **self.security,
        }

    @property
    def consumer_options(self) -> dict[str, Any]:
        return {
            **self.options,
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "max_partition_fetch_bytes": BATCH_BYTES,
            # A partition that misses a fetch waits for the broker to give that fetch up.
            "fetch_max_wait_ms": 100,
        }

    @property
    def fresh_metadata(self) -> dict[str, Any]:
        """The option that makes a consumer look for new leaders and partitions soon.

        aiokafka does not look after every error that a change of leader causes, and by default waits five minutes.
        """
        return {"metadata_max_age_ms": int(self.timeout * 500)}

    def member_options(self, group: str) -> dict[str, Any]:
        """Return the options of a consumer that joins a group."""
        timeout = int(self.timeout * 1000)
        return {
            **self.consumer_options,
            "group_id": group,
            "session_timeout_ms": timeout,
            "rebalance_timeout_ms": 2 * timeout,
            "heartbeat_interval_ms": timeout // 20,
            **self.fresh_metadata,
        }

    async def probe(self) -> None:
        """Fail quickly, and with the cause, if no broker will talk to us. The clients would only say that none did."""
        security = self.security
        if self._tokens:
            await self._tokens.require()
        failures = []
        for address in self.address.split(","):
            host, _, port = address.rpartition(":")
            try:
                async with asyncio.timeout(min(self.timeout, _FIRST_CONTACT_SECONDS)):
                    connection = await create_conn(host.strip("[]"), int(port), client_id=CLIENT_ID, **security)
                    connection.close()
                return
            except (errors.KafkaError, OSError, ValueError) as error:
                failures.append(f"{address}: {_cause(error)}")
        raise StorageError("cannot reach Kafka at " + "; ".join(failures))

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        """Raise a denial as FactmillError and any other failure of the broker as StorageError, each with its cause."""
        try:
            yield
        except FORBIDDEN as error:
            raise FactmillError(
                f"Kafka at {self.address} denied access: {error}. See docs/kafka-security.md"
            ) from error
        except errors.InvalidSessionTimeoutError as error:
            raise UsageError(
                f"bad setting kafka.timeout: Kafka at {self.address} refuses a session of {self.timeout:g} s. It must "
                "be between the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms, "
                "which are 6 s and 30 minutes by default"
            ) from error
        except errors.InvalidTransactionTimeout as error:
            raise UsageError(
                f"bad setting kafka.timeout: Kafka at {self.address} refuses a transaction of {self.timeout:g} s. "
                "Lower it to the brokers' transaction.max.timeout.ms, which is 15 minutes by default"
            ) from error
        except errors.MessageSizeTooLargeError as error:
            raise FactmillError(
                f"Kafka at {self.address} refused a record as too large. "
                "`factmill status` names the topic whose max.message.bytes to raise"
            ) from error
        except BROKER_FAILURES as error:
            # The clients report a missing token as a broker that does not answer.
            no_token = self._tokens.why_missing() if self._tokens else None
            raise StorageError(f"Kafka at {self.address} failed: {_cause(no_token or error)}") from error

    async def admin(self) -> AIOKafkaAdminClient:
        # A request to a silent broker is given up while there is time to ask another.
        admin = AIOKafkaAdminClient(**self.options | {"request_timeout_ms": int(self.timeout * 1000)})
        await admin.start()
        return admin

    async def producer(self, transactional_id: str | None = None) -> AIOKafkaProducer:
        """Start a producer. A transactional one fences every earlier one with its id, and settles its transaction."""
        producer = CompressingProducer(
            self._codecs(),
            **self.options,
            enable_idempotence=True,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(self.timeout * 1000),
            max_batch_size=BATCH_BYTES,
            retry_backoff_ms=20,
        )
        try:
            async with asyncio.timeout(3 * self.timeout):
                await producer.start()
        except BaseException:
            await abandon(producer)
            raise
        return producer

    def _codecs(self) -> dict[str, str]:
        codec = self.settings.kafka.compression
        return {self.settings.topic_prefix + topic.name: codec for topic in PUBLIC}

    async def consumer(self, partitions: Sequence[TopicPartition]) -> AIOKafkaConsumer:
        """Start a consumer of these partitions that belongs to no group."""
        # With no partitions, each refresh would list every topic of the cluster.
        options = self.fresh_metadata if partitions else {}
        consumer = AIOKafkaConsumer(**self.consumer_options | options)
        try:
            await consumer.start()
        except BaseException:
            await consumer.stop()
            raise
        consumer.assign(partitions)
        return consumer

    @asynccontextmanager
    async def consuming(self, partitions: Sequence[TopicPartition]) -> AsyncIterator[AIOKafkaConsumer]:
        consumer = await self.consumer(partitions)
        try:
            yield consumer
        finally:
            await stop_consumer(consumer)

    async def read_some(self, tp: TopicPartition, offset: int) -> tuple[list[Record], int]:
        """Fetch once from an offset before the partition's end. Returns the committed records, and the next offset."""
        async with asyncio.timeout(3 * self.timeout), self.consuming([tp]) as consumer:
            consumer.seek(tp, offset)
            while True:
                fetched = await consumer.getmany(timeout_ms=100)
                reached = position_of(consumer, tp) or offset
                if reached > offset:
                    return fetched.get(tp, []), reached

    async def read_all(self, tp: TopicPartition) -> AsyncIterator[Record]:
        """Yield the committed records of one partition, up to where it ends now."""
        async with self.consuming([tp]) as consumer:
            end = (await log_ends(consumer, [tp]))[tp]
            consumer.seek(tp, 0)
            position = 0
            moved_at = time.monotonic()
            while position < end:
                fetched = await consumer.getmany(timeout_ms=100)
                reached = position_of(consumer, tp) or 0
                if reached > position:
                    position = reached
                    moved_at = time.monotonic()
                elif time.monotonic() - moved_at > 3 * self.timeout:
                    raise TimeoutError
                for record in fetched.get(tp, []):
                    yield record


def _shared_token(kafka: Kafka) -> SharedToken | None:
    """Return the token provider, if the mechanism has tokens. Raises UsageError if its extra is not installed."""
    if kafka.sasl_mechanism == "OAUTHBEARER":
        # httpx is slow to import, and most commands do not need it.
        from factmill.streams.kafka.oidc import OidcClient

        return SharedToken(OidcClient(kafka).fetch_token, kafka.oauth_extensions, kafka.timeout)
    if kafka.sasl_mechanism == "AWS_MSK_IAM":
        try:
            from factmill.streams.kafka.msk import sign_token
        except ModuleNotFoundError as error:
            advice = advice_to_install("msk")
            raise UsageError(f"kafka.sasl_mechanism AWS_MSK_IAM needs {error.name}: {advice}") from None
        assert kafka.aws_region is not None
        return SharedToken(partial(sign_token, kafka.aws_region), {}, kafka.timeout)
    return None


def _cause(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {getattr(error, 'verify_message', None) or error.reason}"
    if isinstance(error, errors.KafkaConnectionError | ConnectionResetError):
        return "the connection was closed; if that lasts, check the TLS and SASL settings"
    return " ".join(str(error).split()) or type(error).__name__
