"""The port that anyone may read: health and readiness."""

from http import HTTPStatus

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse

from fairpack.web.service import Service


def create_app(service: Service) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/healthz")
    async def healthz() -> PlainTextResponse:
        return PlainTextResponse("ok\n")

    @app.get("/readyz")
    async def readyz() -> PlainTextResponse:
        """A standby is ready too, or a rolling update would wait for it for ever."""
        if not service.synced:
            return PlainTextResponse("not synced\n", HTTPStatus.SERVICE_UNAVAILABLE)
        return PlainTextResponse("deciding\n" if service.deciding else "standby\n")

    return app
