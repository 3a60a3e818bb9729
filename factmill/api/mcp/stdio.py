"""MCP on standard input and output, for an assistant that starts factmill itself."""

import asyncio
import threading
from collections.abc import Sequence
from pathlib import Path

from mcp.server.stdio import stdio_server

from factmill.api.access import Access
from factmill.api.mcp.server import build_server
from factmill.application.jobs import JobThreads, mcp_jobs
from factmill.application.mill import Mill, services_of
from factmill.errors import UsageError

_STOP_SECONDS = 5


def serve_stdio(mill: Mill, paths: Sequence[Path], code: bool) -> None:
    """Serve until the input ends. The handshake is answered at once, and calls wait until `paths` have been read."""
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path}: there is no such file or folder")
    services = services_of(mill)
    services.open_index()
    is_read = threading.Event()
    jobs = JobThreads(mcp_jobs(services, paths, code, is_read), stop=threading.Event())
    try:
        asyncio.run(_serve(mill, is_read))
    finally:
        jobs.close(_STOP_SECONDS)


async def _serve(mill: Mill, is_read: threading.Event) -> None:
    server = build_server(lambda request: Access(mill, None), is_read)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
