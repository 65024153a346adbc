"""The mutating admission webhook. It only ever amends a pod, and admits it whatever goes wrong."""

import base64
import logging
from collections.abc import Iterator
from http import HTTPStatus

import orjson
from fastapi import FastAPI, Request, Response

from fairpack.fairness.settings import GATE
from fairpack.kube.api import Object
from fairpack.stacks.hami import defaults
from fairpack.web.extender import read_body
from fairpack.web.service import Service
from fairpack.web.verbs import CallError

log = logging.getLogger(__name__)

MAX_REVIEW_MIB = 8
"""Anyone may call. A review holds at most two objects, and the API server takes none over 3 MiB."""
_DEFAULT_SCHEDULER = "default-scheduler"


def create_app(service: Service) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.post("/mutate")
    async def mutate(request: Request) -> Response:
        try:
            review = orjson.loads(await read_body(request, MAX_REVIEW_MIB))["request"]
            verdict = {"uid": review["uid"], "allowed": True}
        except (CallError, ValueError, LookupError, TypeError):
            cause = f"the request is not an AdmissionReview of at most {MAX_REVIEW_MIB} MiB\n"
            return Response(cause, HTTPStatus.BAD_REQUEST)
        try:
            if review["operation"] == "CREATE" and (
                patch := [*mutations(service, review["object"])]
            ):
                encoded = base64.b64encode(orjson.dumps(patch)).decode()
                verdict |= {"patchType": "JSONPatch", "patch": encoded}
        except Exception:
            log.exception("admitting a pod unchanged")
        reply = {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": verdict,
        }
        return Response(orjson.dumps(reply), media_type="application/json")

    return app


def mutations(service: Service, obj: Object) -> Iterator[Object]:
    """JSON patch operations for a new pod. None, if the pod has had them already."""
    settings, spec = service.settings, obj["spec"]
    # The API server gives a pod its UID, and a generated name, only after this.
    metadata = {"uid": "", "name": "", **obj["metadata"]}
    amended = defaults.amended(spec) if settings.webhook.hami_defaults else spec
    pod = service.reader.pod({"metadata": metadata, "spec": amended})
    if not pod or not pod.request.claims or pod.node:
        return
    if pod.scheduler != settings.scheduler_name:
        if not settings.webhook.route or pod.scheduler not in ("", _DEFAULT_SCHEDULER):
            return
        yield {"op": "add", "path": "/spec/schedulerName", "value": settings.scheduler_name}
    if settings.webhook.hami_defaults:
        yield from defaults.operations(spec)
    if (runtime_class := settings.webhook.runtime_class) and not spec.get("runtimeClassName"):
        yield {"op": "add", "path": "/spec/runtimeClassName", "value": runtime_class}
    if service.engine.quotas.should_gate(pod):
        gates = [{"name": name} for name in (*pod.gates, GATE)]
        yield {"op": "add", "path": "/spec/schedulingGates", "value": gates}
