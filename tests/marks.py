"""Marks that tests in several folders share."""

import pytest

KAFKA_IS_LONG = ["embedded", pytest.param("kafka", marks=[pytest.mark.services, pytest.mark.long])]
"""The parameters of a fixture for both engines, in a test that takes too long on Kafka for `make test`."""
