"""Prometheus metrics."""

import time
from http import HTTPMethod

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.parameters import TheService
from benchd import Status

router = APIRouter(tags=["service"])


class Metrics:
    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        self.jobs = prometheus.Gauge(
            "benchd_jobs", "Jobs in the database.", ["pool", "status"], registry=self.registry
        )
        self.requests = prometheus.Histogram(
            "benchd_http_request_duration_seconds",
            "Time until the answer starts.",
            ["method", "route", "status"],
            registry=self.registry,
        )


class MeasureRequests:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.monotonic()

        async def measured(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Labels come from closed sets: a caller must not be able to add series without end.
                method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.requests.labels(method, route, message["status"]).observe(
                    time.monotonic() - start
                )
            await send(message)

        await self._app(scope, receive, measured)


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request, service: TheService) -> Response:
    metrics: Metrics = request.app.state.metrics
    counts = await service.store.reports.counts()
    for pool in await service.store.pools.names():
        for status in Status:
            metrics.jobs.labels(pool, status.value).set(counts.get((pool, status), 0))
    return Response(prometheus.generate_latest(metrics.registry), media_type=prometheus.CONTENT_TYPE_LATEST)
