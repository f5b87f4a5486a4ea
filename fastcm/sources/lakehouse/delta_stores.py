"""A Delta table's log and its files must come from one server, with the same keys.

deltalake reads the first and pyarrow the second, so each is handed the other's settings. All that is used of
deltalake's private names is here.
"""

import os
from typing import Any
from urllib.parse import quote

import deltalake
from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import PyFileSystem

from fastcm.errors import InputError
from fastcm.storage import Location

# By store, pyarrow's names and deltalake's.
_OPTIONS = {
    "s3": {
        "access_key": "aws_access_key_id",
        "secret_key": "aws_secret_access_key",
        "session_token": "aws_session_token",
        "region": "aws_region",
        "role_arn": "aws_iam_role_arn",
        "session_name": "aws_iam_role_session_name",
        "anonymous": "aws_skip_signature",
        "force_virtual_addressing": "aws_virtual_hosted_style_request",
    },
    "gcs": {"anonymous": "google_skip_signature"},
    "abfs": {
        "account_name": "azure_storage_account_name",
        "account_key": "azure_storage_account_key",
        "sas_token": "azure_storage_sas_key",
        "client_id": "azure_storage_client_id",
        "client_secret": "azure_storage_client_secret",
        "tenant_id": "azure_storage_tenant_id",
    },
}
# These say who reads or from where, and are not handed on.
_UNMATCHED = {
    "s3": ("external_id",),
    "gcs": ("access_token", "target_service_account", "endpoint_override"),
    "abfs": ("blob_storage_authority", "dfs_storage_authority"),
}


def storage_options(folder: Location) -> dict[str, str] | None:
    if not folder.is_remote:
        return None
    store = folder.filesystem.type_name
    if store != "s3" and not (store in _OPTIONS and "://" in folder.name):
        raise _unusable(folder, "this filesystem")
    [given] = folder.filesystem.__reduce__()[1]
    for name in _UNMATCHED[store]:
        if given.get(name) and not given[name].endswith(".core.windows.net"):
            raise _unusable(folder, f"its {name}")
    options = {theirs: str(given[ours]) for ours, theirs in _OPTIONS[store].items() if given.get(ours)}
    return options | _s3_connection(given) if store == "s3" else options


def _s3_connection(given: dict[str, Any]) -> dict[str, str]:
    options: dict[str, str] = {}
    # pyarrow reads these variables too, and needs no leave to speak plain HTTP.
    if endpoint := given["endpoint_override"] or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL"):
        endpoint = endpoint if "://" in endpoint else f"{given['scheme']}://{endpoint}"
        options |= {"aws_endpoint_url": endpoint, "aws_allow_http": str(endpoint.startswith("http:")).lower()}
    if (proxy := given["proxy_options"])["host"]:
        user, password = (quote(proxy[part], safe="") for part in ("username", "password"))
        keys = f"{user}:{password}@" if user else ""
        options["proxy_url"] = f"{proxy['scheme']}://{keys}{proxy['host']}:{proxy['port']}"
    if given.get("tls_ca_file_path"):
        options["certificate_path"] = given["tls_ca_file_path"]
    for ours, theirs in (("connect_timeout", "connect_timeout"), ("request_timeout", "timeout")):
        if given[ours] > 0:
            options[theirs] = f"{given[ours] * 1000:.0f}ms"
    return options


def _unusable(folder: Location, what: str) -> InputError:
    return InputError(
        f"{folder.name} is a table in the Delta format, and deltalake cannot use {what}. "
        "Pass deltalake.DeltaTable(address, storage_options=...)."
    )


def files_of(table: deltalake.DeltaTable) -> PyFileSystem:
    """Only the table knows its credentials. Without the sizes, opening a file holds the GIL through a request."""
    sizes = table._table.get_add_file_sizes()
    return PyFileSystem(DeltaStorageHandler.from_table(table._table, table._storage_options, sizes))


def latest_of(table: deltalake.DeltaTable) -> deltalake.DeltaTable:
    return deltalake.DeltaTable(table.table_uri, storage_options=table._storage_options)
