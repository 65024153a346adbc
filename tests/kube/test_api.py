import asyncio
import json

import pytest

from fairpack.kube.api import Api, ApiError
from tests.manifests import pod

NAMESPACE = "/api/v1/namespaces/default"


@pytest.mark.parametrize("source", ["exec plugin", "token file"])
def test_rejected_credentials_are_loaded_again(control_plane, tmp_path, source):
    config, secret = json.loads(control_plane.kubeconfig.read_text()), tmp_path / "secret"
    valid = config["users"][0]["user"]["token"]
    version = {"apiVersion": "client.authentication.k8s.io/v1"}
    plugin = {"exec": {**version, "command": "cat", "args": [str(secret)]}}
    config["users"][0]["user"] = plugin if source == "exec plugin" else {"tokenFile": str(secret)}
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))

    def issue(token):
        credential = {**version, "kind": "ExecCredential", "status": {"token": token}}
        secret.write_text(json.dumps(credential) if source == "exec plugin" else f"{token}\n")

    async def scenario():
        issue("revoked")
        async with Api(kubeconfig) as api:
            issue(valid)
            with pytest.raises(ApiError, match="Unauthorized"):
                await api.get(NAMESPACE)
            return await api.get(NAMESPACE)

    assert asyncio.run(scenario())["metadata"]["name"] == "default"


def test_a_name_that_no_pod_can_have_finds_no_other_object(control_plane, api):
    api.create(pod("p.1"))

    async def scenario():
        async with Api(control_plane.kubeconfig) as client:
            for name in ("", ".", "..", "p.1/status", "p.1?x", "%2e"):
                assert await client.find_pod("default", name) is None
                assert await client.find_pod(name, "p.1") is None
            return await client.find_pod("default", "p.1")

    assert asyncio.run(scenario())["metadata"]["name"] == "p.1"
