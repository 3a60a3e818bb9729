"""A worker's clients take a socket that closes under them for a lost connection, which they recover from."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import uvloop
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError

from factmill.streams.kafka.aiokafka_hooks import tune_for_worker
from factmill.streams.kafka.topic_metadata import TopicsRequest


def send_just_after_a_reset(address):
    async def send():
        host, _, port = address.partition(":")
        connection = await create_conn(host, int(port))
        connection._writer.transport.abort()
        # The loop closes the socket in its next round, and the connection hears of that two rounds later.
        await asyncio.sleep(0)
        await connection.send(TopicsRequest([]))

    tune_for_worker()
    uvloop.run(send())


def test_a_request_on_a_socket_that_has_just_closed(broker):
    # A worker's tuning changes every client in its process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process, pytest.raises(KafkaConnectionError):
        process.submit(send_just_after_a_reset, broker.address).result()
