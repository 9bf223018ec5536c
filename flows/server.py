"""A connection to Prefect's API that explains its own failures."""

import contextlib
from collections.abc import Iterator

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import get_current_settings

from onnx_parity.core.errors import ParityError, UsageError, describe, redact


@contextlib.contextmanager
def connected(*, temporary: bool = False) -> Iterator[SyncPrefectClient]:
    """Yield a client of the configured server or, if `temporary` allows it, of one started here."""
    address = get_current_settings().api.url
    if not address and not temporary:
        raise UsageError("This needs a Prefect server. Set PREFECT_API_URL; see docs/fleet.md.")
    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)  # unlike the health check, this needs credentials
            yield client
    except (httpx.HTTPError, RuntimeError) as error:
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
            raise UsageError(
                "Prefect refused the credentials. Set PREFECT_API_AUTH_STRING to the server's "
                "user:password, or PREFECT_API_KEY for Prefect Cloud."
            ) from error
        fix = (
            f" Check PREFECT_API_URL ({redact(address)}) and that the server is up."
            if address
            else ""
        )
        raise ParityError(f"Cannot reach Prefect: {describe(error, 300)}.{fix}") from error
