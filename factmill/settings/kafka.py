"""Settings for the Kafka engine."""

from typing import Literal, Self

from pydantic import Field, FilePath, SecretStr, model_validator

from factmill.models.fields import Section


class Kafka(Section):
    partitions: int = Field(
        4, ge=1, le=4096, description="Partitions per topic, and so the most workers that can share the work."
    )
    replication: int | None = Field(
        None, ge=1, description="Replicas per topic. Unset: three, or as many as there are brokers."
    )
    create_topics: bool = Field(True, description="If false, topics are only checked.")
    timeout: float = Field(
        10, ge=1, description="Seconds until a silent broker, a silent worker or an open transaction is given up."
    )
    tls: bool = Field(False, description="Connect with TLS. Implied by any of the TLS files.")
    tls_ca: FilePath | None = Field(None, description="The certificates to trust, if not the system's.")
    tls_certificate: FilePath | None = Field(None, description="A client certificate, in PEM.")
    tls_key: FilePath | None = Field(None, description="Its private key, if that is in a file of its own.")
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        "PLAIN", description="Used when a user name is set."
    )
    sasl_username: str | None = Field(None, description="Sign in with SASL as this user.")
    sasl_password: SecretStr | None = Field(None, description="That user's password.")

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if (self.sasl_username is None) != (self.sasl_password is None):
            raise ValueError("set both sasl_username and sasl_password, or neither")
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key needs tls_certificate")
        return self
