"""Prometheus metrics: request latency of this process, and job statistics of the deployment."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from app.api.dependencies import AlertServiceDep, HealthServiceDep
from app.api.middleware.request_logging import REQUEST_LATENCY
from app.api.routing import create_router
from app.exceptions import ServiceUnavailableError
from app.services.alerts import AlertCount
from app.services.health import ServiceStatistics

router = create_router("Operations")

_MAX_MONITOR_SERIES_COUNT = 1000


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(service: HealthServiceDep, alerts: AlertServiceDep) -> Response:
    """Return latency, queue statistics, job outcomes, throughput and alerts, for Prometheus."""
    collector = _MetricsCollector(service.get_statistics())
    if collector.statistics is not None:
        with suppress(ServiceUnavailableError):
            collector.alert_counts = alerts.list_alert_counts()
    return Response(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass
class _MetricsCollector(Collector):
    statistics: ServiceStatistics | None
    """None during a database outage, when the process's metrics must still be reported."""
    alert_counts: list[AlertCount] | None = None

    def collect(self) -> Iterator[Metric]:
        yield from REQUEST_LATENCY.collect()
        yield from PROCESS_COLLECTOR.collect()
        yield Gauge("talweg_store_up", "1 if the database is up.", self.statistics is not None)
        if self.statistics is not None:
            yield from _build_service_gauges(self.statistics)
        if self.alert_counts is not None:
            yield from _build_alert_gauges(self.alert_counts)


def _build_alert_gauges(counts: list[AlertCount]) -> Iterator[Gauge]:
    alerting_count = sum(count.active_alert_count > 0 for count in counts)
    yield Gauge("talweg_monitors_alerting", "Monitors with an active alert.", alerting_count)
    alerts = Gauge("talweg_monitor_alerts", "Active alerts of a monitor.", labels=["monitor"])
    for count in counts[:_MAX_MONITOR_SERIES_COUNT]:
        alerts.add_metric([count.monitor_name], count.active_alert_count)
    yield alerts


def _build_service_gauges(statistics: ServiceStatistics) -> Iterator[Gauge]:
    jobs = statistics.jobs
    yield Gauge("talweg_workers", "Live workers.", statistics.worker_count)
    yield Gauge("talweg_queue_depth", "Queued jobs.", jobs.queued_count)
    yield Gauge(
        "talweg_oldest_wait_seconds", "Wait of the oldest queued job.", jobs.oldest_wait_seconds
    )
    yield Gauge("talweg_jobs_running", "Running jobs.", jobs.running_count)
    yield Gauge("talweg_rows_per_second", "Throughput of all running jobs.", jobs.rows_per_second)
    outcomes = Gauge("talweg_job_outcomes", "Stored jobs that have ended.", labels=["status"])
    for status, job_count in jobs.outcome_counts.items():
        outcomes.add_metric([status], job_count)
    yield outcomes
