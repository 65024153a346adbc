"""The port that anyone may read: health, readiness and metrics."""

from http import HTTPStatus

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse

from fairpack.web import metrics
from fairpack.web.service import Service


def create_app(service: Service) -> FastAPI:
    app = FastAPI(openapi_url=None)
    exporter = metrics.Exporter(service)

    @app.get("/healthz")
    async def healthz() -> PlainTextResponse:
        return PlainTextResponse("ok\n")

    @app.get("/readyz")
    async def readyz() -> PlainTextResponse:
        """A standby is ready too, or a rolling update would wait for it for ever."""
        if not service.synced:
            return PlainTextResponse("not synced\n", HTTPStatus.SERVICE_UNAVAILABLE)
        return PlainTextResponse("deciding\n" if service.deciding else "standby\n")

    @app.get("/metrics")
    async def scrape() -> Response:
        return Response(await exporter.text(), media_type=metrics.CONTENT_TYPE)

    return app
