import asyncio
import json

import pytest

from fairpack.kube.api import Api, ApiError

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
