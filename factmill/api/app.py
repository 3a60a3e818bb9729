"""The web application: the routes that `routes/` holds, behind the guard, with their background jobs."""

import asyncio
import logging
import pkgutil
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module

from fastapi import FastAPI

from factmill import __version__
from factmill.api import routes
from factmill.api.guard import Guard
from factmill.api.overload import OverloadLimit
from factmill.api.problems import PROBLEMS, report_problems
from factmill.application.mill import Mill
from factmill.errors import FactmillError

log = logging.getLogger(__name__)

Job = Callable[[Mill, threading.Event], None]

_SMALL_BODIES = ("/v1/search", "/v1/context", "/v1/ask", "/v1/watches", "/v1/feedback")
_RESTART_SECONDS = 2
_STOP_SECONDS = 15


def create_app(mill: Mill) -> FastAPI:
    """`state.stop` is set when the server begins to stop. A response that streams without end must watch it."""
    modules = [import_module(f"{routes.__name__}.{found.name}") for found in pkgutil.iter_modules(routes.__path__)]
    stop, ready = threading.Event(), threading.Event()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        await asyncio.to_thread(mill._open_searcher)
        jobs = [job for module in modules for job in getattr(module, "JOBS", ())]
        threads = _start(jobs, mill, stop, ready)
        try:
            async with AsyncExitStack() as stack:
                for module in modules:
                    if hasattr(module, "lifespan"):
                        await stack.enter_async_context(module.lifespan(app))
                yield
        finally:
            stop.set()
            for thread in threads:
                await asyncio.to_thread(thread.join, _STOP_SECONDS)

    # The interactive documentation pages load their scripts from other sites, so they are off.
    app = FastAPI(
        title="factmill", version=__version__, lifespan=lifespan, responses=PROBLEMS, docs_url=None, redoc_url=None
    )
    app.state.mill, app.state.stop, app.state.ready = mill, stop, ready
    report_problems(app)
    # Each wraps those before it.
    app.add_middleware(OverloadLimit, settings=mill.settings.server)
    app.add_middleware(Guard, settings=mill.settings.server, small_bodies=_SMALL_BODIES)
    for middleware in [each for module in modules for each in getattr(module, "MIDDLEWARE", ())]:
        app.add_middleware(middleware)
    for module in modules:
        if hasattr(module, "router"):
            app.include_router(module.router)
    return app


def _start(jobs: Sequence[Job], mill: Mill, stop: threading.Event, ready: threading.Event) -> list[threading.Thread]:
    def get_ready(mill: Mill, stop: threading.Event) -> None:
        mill._warm_up(stop)
        ready.set()

    def keep_running(job: Job) -> None:
        while job is not get_ready and not ready.wait(0.1) and not stop.is_set():
            pass
        while not stop.is_set():
            try:
                job(mill, stop)
                return
            except Exception as error:
                name, is_plain = getattr(job, "__name__", job), isinstance(error, FactmillError)
                log.error("%s failed, and will be started again: %s", name, error, exc_info=not is_plain)
                stop.wait(_RESTART_SECONDS)

    threads = [threading.Thread(target=keep_running, args=(job,), daemon=True) for job in (get_ready, *jobs)]
    for thread in threads:
        thread.start()
    return threads
