"""Where the API server is and how to authenticate to it, by the `kubernetes` package's rules."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubernetes import client, config

from fairpack.model.errors import InputError


@dataclass(frozen=True, slots=True)
class Credentials:
    configuration: Any
    tls: ssl.SSLContext
    namespace: str
    """That of the kubeconfig's context."""

    def headers(self) -> dict[str, str]:
        """Blocks while an expired token is read again or an exec plugin renews it."""
        schemes = self.configuration.auth_settings().values()
        return {scheme["key"]: scheme["value"].strip() for scheme in schemes if scheme["value"]}


def load(kubeconfig: Path | None, context: str | None = None) -> Credentials:
    """From the given file, else $KUBECONFIG, the pod's service account or ~/.kube/config."""
    source = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    in_cluster = not source and "KUBERNETES_SERVICE_HOST" in os.environ
    if kubeconfig and not kubeconfig.exists():  # The loader would call it invalid.
        raise InputError(f"{kubeconfig}: no such file")
    source = source or ("the service account" if in_cluster else "~/.kube/config")
    configuration: Any = client.Configuration()
    loaders: Any = config
    try:
        if in_cluster:
            loaders.load_incluster_config(configuration)
        else:
            loaders.load_kube_config(source, context, configuration, persist_config=False)
        namespace = None if in_cluster else _namespace(source, context)
        return Credentials(configuration, _tls_context(configuration), namespace or "default")
    except Exception as error:  # The loader lets through whatever a malformed file causes.
        cause = " ".join(str(error).split())
        raise InputError(f"{source}: no usable cluster credentials: {cause}") from error


def _namespace(source: str, context: str | None) -> str | None:
    merged: Any = config.kube_config.KubeConfigMerger(source).config
    chosen = merged["contexts"].get_with_name(context or merged["current-context"])
    namespace: str | None = chosen["context"].safe_get("namespace")
    return namespace


def _tls_context(configuration: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    # Python 3.13's strict mode rejects the authorities of many older clusters.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
