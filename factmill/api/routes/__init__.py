"""Every module here is found by itself. It may have any of:

router     an APIRouter. A route asks for a `Reader`, `Writer` or `Admin` (api/access.py). One that asks for
           `OpenMill` is open to anyone who can reach the port, and has to authenticate its callers itself.
JOBS       functions of a Mill and a stop event. Each runs in a thread once the index has caught up, for as long
           as the server does, and is started again if it raises.
MIDDLEWARE ASGI middleware classes that wrap the whole app, outside the guard
lifespan   an async context manager of the app, entered while it serves
"""
