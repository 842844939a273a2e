"""Monitors, which join predictions and labels by id and report their loss over time."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, Response

from app.api.admission import admitted, run_admitted
from app.api.dependencies import AlertServiceDep, FeedServiceDep, MonitorServiceDep
from app.api.openapi.operations import build_query_parameters, describe_monitor_rows
from app.api.parsing.model_requests import ModelRequestParser
from app.api.parsing.query import QueryParser
from app.api.responses import create_json_response, create_schema_response
from app.api.routing import create_router
from app.api.schemas.monitors import History, Monitor, MonitorName, MonitorRequest, build_point
from app.api.schemas.pagination import DEFAULT_LIMIT, Cursor, Limit, Page
from app.monitoring.columns import LabelColumns, PredictionColumns
from app.monitoring.history import HistoryQuery
from app.monitoring.reports import IngestReport
from app.services.monitors import MonitorRecord
from app.tables.date_buckets import load_time_zone

router = create_router("Monitors")

_PREDICTION_PARSER = ModelRequestParser(PredictionColumns)
_LABEL_PARSER = ModelRequestParser(LabelColumns)
_HISTORY_PARSER = QueryParser(HistoryQuery, skips_empty_values=True)
_PREDICTION_EXAMPLE = {"id": "A-17", "time": "2027-01-04T10:00:00Z", "y_pred": 10, "store": "north"}


@dataclass
class _MonitorDescriber:
    monitors: MonitorServiceDep
    alerts: AlertServiceDep
    feeds: FeedServiceDep

    def describe_monitors(self, records: list[MonitorRecord]) -> list[Monitor]:
        counts, statuses = self.monitors.count_rows(records), self.alerts.get_statuses(records)
        for record in records:
            statuses[record.id].warnings += self.feeds.collect_warnings(record.definition)
        return [Monitor.from_record(each, counts[each.id], statuses[each.id]) for each in records]


_DescriberDep = Annotated[_MonitorDescriber, Depends()]


@router.get("/v1/monitors", response_model=Page[Monitor])
@admitted
def list_monitors(
    service: MonitorServiceDep,
    describer: _DescriberDep,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """List monitors, newest first."""
    page = service.list_monitors(cursor, limit)
    items = describer.describe_monitors(page.items)
    return create_schema_response(Page[Monitor](items=items, next_cursor=page.next_cursor))


@router.put("/v1/monitors/{name}", response_model=Monitor, responses={201: {"model": Monitor}})
@admitted
def put_monitor(
    name: MonitorName,
    body: MonitorRequest,
    service: MonitorServiceDep,
    feeds: FeedServiceDep,
    describer: _DescriberDep,
) -> Response:
    """Create a monitor, or replace its definition if its stored rows are valid for the new one."""
    record, is_created = service.put_monitor(name, feeds.complete_definition(body))
    [monitor] = describer.describe_monitors([record])
    if is_created:
        return create_schema_response(monitor, 201, f"/v1/monitors/{name}")
    return create_schema_response(monitor)


@router.get("/v1/monitors/{name}", response_model=Monitor)
@admitted
def get_monitor(
    name: MonitorName, service: MonitorServiceDep, describer: _DescriberDep
) -> Response:
    """Get a monitor's definition, row counts, segment columns and active alerts."""
    [monitor] = describer.describe_monitors([service.get_monitor(name)])
    return create_schema_response(monitor)


@router.delete("/v1/monitors/{name}", status_code=204)
def delete_monitor(name: MonitorName, service: MonitorServiceDep) -> None:
    """Delete a monitor with all of its predictions and labels."""
    service.delete_monitor(name)


@router.post(
    "/v1/monitors/{name}/predictions",
    response_model=IngestReport,
    openapi_extra=describe_monitor_rows(PredictionColumns, _PREDICTION_EXAMPLE),
)
async def store_predictions(
    name: MonitorName, request: Request, service: MonitorServiceDep
) -> Response:
    """Store all rows or none. A row replaces the prediction with its id, and keeps its label."""

    def handle_payload() -> Response:
        monitor = service.get_monitor(name)
        source, columns = _PREDICTION_PARSER.parse_payload(payload, request.query_params)
        return create_schema_response(service.ingest_predictions(monitor, source, columns))

    async with _PREDICTION_PARSER.receive_payload(request) as payload:
        return await run_admitted(handle_payload, payload.size_bytes)


@router.post(
    "/v1/monitors/{name}/labels",
    response_model=IngestReport,
    openapi_extra=describe_monitor_rows(LabelColumns, {"id": "A-17", "y_true": 12}),
)
async def store_labels(name: MonitorName, request: Request, service: MonitorServiceDep) -> Response:
    """Store all labels or none. A label may arrive before its prediction, and may be corrected."""

    def handle_payload() -> Response:
        monitor = service.get_monitor(name)
        source, columns = _LABEL_PARSER.parse_payload(payload, request.query_params)
        return create_schema_response(service.ingest_labels(monitor, source, columns))

    async with _LABEL_PARSER.receive_payload(request) as payload:
        return await run_admitted(handle_payload, payload.size_bytes)


@router.get(
    "/v1/monitors/{name}/history",
    response_model=History,
    openapi_extra={"parameters": build_query_parameters(HistoryQuery)},
)
@admitted
def get_monitor_history(
    name: MonitorName, request: Request, service: MonitorServiceDep, alerts: AlertServiceDep
) -> Response:
    """Get the loss, the baseline and the metrics of each period, as the loss route gives them."""
    monitor = service.get_monitor(name)
    query = _HISTORY_PARSER.parse_fields(request.query_params)
    time_zone = load_time_zone(query.time_zone or monitor.definition.time_zone)
    points = service.compute_history(monitor, query)
    report = alerts.find_history_alerts(monitor, query, points)
    history: History = {
        "loss": monitor.definition.loss,
        "frequency": query.frequency,
        "time_zone": time_zone.key,
        "points": [build_point(point, time_zone, any(query.group_by)) for point in points],
        "alerts": report.alerts,
        "warnings": report.warnings,
    }
    return create_json_response(history)
