"""The app factory."""

import pkgutil

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry

import benchd
from app.api import metrics, pages, probes, problems
from app.api.access import Gatekeeper, authorise
from app.api.hygiene import Hygiene
from app.api.polling import Answers, RepeatedPolls
from app.api.proxies import SubPath
from app.service import Service

_RESOURCES = (
    "jobs",
    "suites",
    "imports",
    "reports",
    "report_actions",
    "report_metrics",
    "advice",
    "samples",
    "plots",
    "profiles",
    "history",
    "costs",
    "models",
    "files",
    "machines",
    "agents",
    "caller",
    "metrics",
)
"""The modules of `app.api` whose routes need a caller, in the order of /docs."""


def create_app(service: Service, gatekeeper: Gatekeeper) -> FastAPI:
    app = FastAPIOffline(
        title="benchd",
        summary="Benchmarks on-device ML models.",
        version=benchd.__version__,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service = service
    app.state.gatekeeper = gatekeeper
    app.state.answers = Answers()
    app.state.registry = CollectorRegistry()
    for name in _RESOURCES:
        app.include_router(
            pkgutil.resolve_name(f"app.api.{name}:router"),
            dependencies=[Depends(authorise)],
            responses=problems.documented(401, 403, 422, 429, 503),
        )
    app.include_router(probes.router)
    pages.install(app)
    problems.install(app)
    app.add_middleware(RepeatedPolls, app.state.answers, gatekeeper, service.store.reports)
    app.add_middleware(Hygiene)
    app.add_middleware(SubPath)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=service.settings.cors_origins,
        allow_methods=["GET", "POST", "PUT", "DELETE"],
        allow_headers=["Authorization", "Content-Type", "Idempotency-Key", "If-None-Match", "Last-Event-ID"],
        expose_headers=["ETag", "Location"],
    )
    app.add_middleware(metrics.MeasureRequests, app.state.registry)
    return app
