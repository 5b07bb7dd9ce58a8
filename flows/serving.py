"""`kscout serve`: a schedule or a trigger with no work pool."""

import json
import os
import sys
from typing import Any
from zlib import crc32

from prefect import serve
from prefect.client.schemas.schedules import CronSchedule
from prefect.events import DeploymentEventTrigger
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from prefect_kscout.flows.definitions import select_clusters
from prefect_kscout.flows.server import check_server, some_server
from prefect_kscout.tasks.job import SECRET_URLS, without_secrets
from prefect_kscout.tasks.naming import short_name
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.urls import redact

# Rendered as text whatever the payload holds. A value that failed the flow's schema would make
# no run at all; this way a bad payload makes a failed run that says what is wrong.
SOURCE_OF_EVENT = {"__prefect_kind": "jinja", "template": "{{ event.payload.source }}"}


def serve_selection(
    cron: str | None = None,
    timezone: str | None = None,
    on_event: str | None = None,
    name: str | None = None,
    **parameters: Any,
) -> None:
    """Run `select_clusters` with these parameters whenever it is due, until interrupted."""
    schedules = [_schedule(cron, timezone)] if cron is not None else []
    from_event = {"source": SOURCE_OF_EVENT}
    trigger = on_event and DeploymentEventTrigger(expect={on_event}, parameters=from_event)
    shown = without_secrets(parameters)
    whole = {shown[key]: url for key, url in parameters.items() if shown[key] is not url}
    os.environ[SECRET_URLS] = json.dumps(whole)  # inherited by the process of each run
    # The digest keeps two jobs whose files share a name from replacing each other.
    selectors = [shown[key] for key in ("filter", "query", "by", "job") if shown.get(key)]
    job = repr([os.getcwd(), shown.get("source"), shown.get("out"), on_event, *selectors])
    usual = f"{short_name(shown.get('source') or str(on_event))}-{crc32(job.encode()):08x}"
    name = short_name(name) if name else usual

    check_server()
    with some_server("full"):
        api_url = str(get_current_settings().api.url)
        deployment: Any = select_clusters.to_deployment(
            name,
            schedules=schedules,
            triggers=[trigger] if trigger else [],
            parameters=shown,
            paused=False,  # an earlier `serve` of this name paused it on leaving
            concurrency_limit=1,  # each run compares itself with the one before
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        print(
            f"Serving {select_clusters.name}/{name} through {redact(api_url)}. Ctrl-C stops it.",
            file=sys.stderr,
        )
        serve(deployment, print_starting_message=False)


def _schedule(cron: str, timezone: str | None) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise InputError(
            f"Cannot schedule {cron!r} in the time zone {timezone or 'UTC'!r}. Give a cron "
            'expression such as "0 6 * * *", and a zone such as Europe/Paris.'
        ) from None
