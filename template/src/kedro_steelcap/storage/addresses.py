"""From a path and credentials, as a catalog gives them, to a location."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kedro_steelcap.storage.local import LocalLocation
from kedro_steelcap.storage.locations import Location
from kedro_steelcap.storage.recipes import PATH_KEYS
from kedro_steelcap.storage.remote import RemoteLocation

_URL = re.compile(r"(?P<scheme>[A-Za-z0-9]+)://(?P<host>[^/]*)/?(?P<path>.*)", re.S)

# Delta and boto spell S3's options their own way.
_S3_OPTIONS = {
    "aws_access_key_id": "key",
    "aws_secret_access_key": "secret",
    "aws_session_token": "token",
    "aws_endpoint_url": "endpoint_url",
    "aws_endpoint": "endpoint_url",
    "aws_profile": "profile",
}


def locate(path: str, arguments: Mapping[str, Any] | None = None) -> Location | None:
    """None for what has no folder around it: a web page, an archive's member."""
    if "::" in path or path.startswith("dbfs:"):
        return None
    url = _URL.fullmatch(path)
    if url is None:
        return _local(path)
    if url["scheme"] == "file":
        local = _local(re.sub(r"^/(?=[A-Za-z]:)", "", "/" + url["path"]))
        return LocalLocation("file:///" + local.root.lstrip("/"), local.parts)
    if url["scheme"] in ("http", "https") or "?" in path:
        return None
    parts = tuple(part for part in url["path"].split("/") if part not in ("", "."))
    root = f"{url['scheme']}://{url['host']}/"
    return RemoteLocation(root, parts, _driver_options(arguments or {}))


def _local(path: str) -> LocalLocation:
    absolute = Path(path).expanduser().absolute()
    if ".." in absolute.parts:
        absolute = absolute.resolve()
    return LocalLocation(absolute.anchor.replace("\\", "/"), absolute.parts[1:])


def _driver_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    nested = arguments.get("dataset")
    if isinstance(nested, Mapping) and not arguments.keys() & PATH_KEYS:
        return _driver_options(nested)
    options = {}
    for group in ("credentials", "fs_args"):
        given = arguments.get(group)
        for key, value in given.items() if isinstance(given, Mapping) else ():
            if key.lower() in _S3_OPTIONS:
                options[_S3_OPTIONS[key.lower()]] = value
            elif not key.lower().startswith(("open_args", "aws_", "allow_http")):
                options[key] = value
    return options


def why_unusable(location: Location) -> str | None:
    """Why no record can be kept beside a location."""
    if not location.fixed.parts:
        return f"{location.store} has no folder above it"
    if isinstance(location, RemoteLocation) and (missing := location.missing_driver()):
        return f"fsspec cannot reach {location.store} ({missing})"
    return None
