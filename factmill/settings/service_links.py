"""The variables that Kubernetes sets for each Service. For a Service named `factmill-…` they look like ours."""

import re

_LINK_NAME = re.compile(
    r".*_(?:service_host|service_port(?:_\w+)?|port_\d+_(?:tcp|udp|sctp)(?:_proto|_port|_addr)?)", re.IGNORECASE
)
_LINK_ADDRESS = re.compile(r"(?:tcp|udp|sctp)://\S+:\d+")


def is_service_link(name: str, value: str | None) -> bool:
    """Tell whether a variable is such a link. `<SERVICE>_PORT` may be a setting's name too, so its value decides."""
    if name.lower().endswith("_port") and _LINK_ADDRESS.fullmatch(value or ""):
        return True
    return bool(_LINK_NAME.fullmatch(name))
