"""Settings for the HTTP server."""

from typing import Literal

from pydantic import Field, SecretStr

from factmill.models.fields import Section

Right = Literal["read", "write", "admin"]


class Token(Section):
    token: SecretStr = Field(min_length=16, description="The secret, of at least 16 characters.")
    scopes: tuple[str, ...] = Field(min_length=1, description="The scopes that it opens. `*` is all of them.")
    rights: tuple[Right, ...] = Field(("read",), description="Any of `read`, `write` and `admin`, which includes both.")


class Server(Section):
    host: str = Field("127.0.0.1", description="The address to listen on. Any but loopback needs tokens.")
    port: int = Field(8080, ge=0, le=65535, description="The port to listen on. 0 picks a free one.")
    tokens: tuple[Token, ...] = Field((), description="Bearer tokens, each with `token`, `scopes` and `rights`.")
    max_body: int = Field(32 * 2**20, ge=1024, description="The largest request body, in bytes.")
    max_requests: int = Field(
        64, ge=1, le=4096, description="Queries in progress at once, and likewise writes. Any more get 429."
    )


class ServerSettings(Section):
    server: Server = Server()
