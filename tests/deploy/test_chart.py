"""The chart's templates, and its life on a real API server."""

import json
import subprocess

import pytest
import yaml

from deploy import render as generator
from fairpack.sandbox import gpu_spec
from fairpack.sandbox.api import ApiError
from fairpack.sandbox.control_plane import ControlPlane
from fairpack.stacks import MANAGED_RESOURCES, Reader
from fairpack.web import scheduler_config, settings
from tests.deploy import chart
from tests.deploy.chart import CHART, NAMESPACE, HelmError, helm, render
from tests.manifests import container, gpu_pod, pod, share_pod

SWITCHES = ("webhook", "admissionPolicy", "serviceMonitor", "prometheusRule", "dashboards")
EVERYTHING = {name: {"enabled": True} for name in (*SWITCHES, "fakeGpus")} | {
    "imagePullSecrets": [{"name": "pull"}],
    "priorityClassName": "system-cluster-critical",
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"operator": "Exists"}],
    "podAnnotations": {"note": "a: b"},
    "settings": {"quotas": {"gates": True, "reclaim": "evict"}, "webhook": {"hami_defaults": True}},
}
BEHIND_DEFAULT = chart.read_yaml("deploy/default-scheduler/values.yaml")
LAYOUTS = {"defaults": [], "everything": [EVERYTHING], "behind": [EVERYTHING, BEHIND_DEFAULT]}
ADMISSION = "admissionregistration.k8s.io/v1"
CRDS = "apiextensions.k8s.io/v1"


def pod_spec(objects):
    return objects["Deployment", "fairpack"]["spec"]["template"]["spec"]


def try_pod(api, manifest):
    """Why the API server would reject the pod, or an empty string."""
    path = f"/api/v1/namespaces/{manifest['metadata']['namespace']}/pods?dryRun=All"
    try:
        api.call("POST", path, manifest)
    except ApiError as error:
        return str(error)
    return ""


@pytest.fixture(autouse=True)
def _helm(program):
    program("helm")


@pytest.fixture(scope="module")
def control_plane(program):
    """One of their own, since a chart leaves its CRD behind and its policy lingers."""
    for name in ("etcd", "kube-apiserver"):
        program(name)
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def kubectl(control_plane, program):
    command = [program("kubectl"), f"--kubeconfig={control_plane.kubeconfig}"]
    return lambda *more: subprocess.check_output([*command, *more], cwd=chart.ROOT, text=True)


@pytest.fixture
def prometheus_operator(api):
    """Its two resources, with no schema."""
    group, schema = "monitoring.coreos.com", {"x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True}
    for kind in ("ServiceMonitor", "PrometheusRule"):
        plural = f"{kind.lower()}s"
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        spec["versions"] = [version | {"schema": {"openAPIV3Schema": {"type": "object", **schema}}}]
        crd = {"apiVersion": CRDS, "kind": "CustomResourceDefinition", "spec": spec}
        crd["metadata"] = {"name": f"{plural}.{group}"}
        api.apply(f"{CRDS}:customresourcedefinitions", crd, "test")


def test_generated_files_are_in_step():
    stale = [path.name for path, text in generator.generated() if path.read_text() != text]
    assert not stale, "run `make manifests`"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_chart_lints_and_gives_the_service_valid_settings(layout, tmp_path):
    helm("lint", "--strict", CHART, values=LAYOUTS[layout])
    objects = render(*LAYOUTS[layout])
    (file := tmp_path / "file").write_text(
        objects["ConfigMap", "fairpack"]["data"]["settings.yaml"]
    )
    variables = {
        each["name"]: "10.0.0.1" for each in pod_spec(objects)["containers"][0].get("env", ())
    }
    loaded = settings.load(file, variables, {})
    assert loaded.host == "127.0.0.1" or loaded.tls_dir
    for text in objects.get(("ConfigMap", "fairpack-fake-gpus"), {"data": {}})["data"].values():
        file.write_text(text)
        gpu_spec.load(file)


def test_kube_scheduler_follows_the_settings_and_the_cluster_s_version():
    values = {"settings": {"port": 7000, "scheduler_name": "hami-scheduler"}}
    objects = render(values, version="v1.33.5-eks-113cf36")
    expected = scheduler_config.own_profile("http://127.0.0.1:7000", lease="fairpack/fairpack")
    expected["profiles"][0]["schedulerName"] = "hami-scheduler"
    assert yaml.safe_load(objects["ConfigMap", "fairpack"]["data"]["scheduler.yaml"]) == expected
    assert pod_spec(objects)["containers"][1]["image"].endswith("/kube-scheduler:v1.33.5")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replica": 3}, "replica"),
        ({"settings": {"polcy": "fgd"}}, "polcy"),
        ({"settings": {"policy": "best-fit"}}, "settings/policy"),
        ({"settings": {"lease": "other/x"}}, "in that namespace only"),
        ({"settings": {"quotas": {"history_config_map": "other/x"}}}, "in that namespace only"),
        ({"image": {"repository": "localhost:5000/fairpack:1"}}, "give that as image.tag"),
        ({"settings": {"quotas": {"mode": False}}}, "quotas/mode"),
        ({"settings": {"election": "none"}}, "election"),
        ({"settings": {"quotas": {"gates": True}}}, "need webhook.enabled"),
        ({"webhook": {"enabled": True}, "tls": {"existingSecret": "mine"}}, "needs tls.caBundle"),
    ],
)
def test_bad_values_are_refused_with_their_cause(values, cause):
    with pytest.raises(HelmError, match=cause):
        render(values)


def test_without_stored_history_no_config_map_is_granted():
    objects = render({"settings": {"quotas": {"history_config_map": None}}})
    assert {rule["resources"][0] for rule in objects["Role", "fairpack"]["rules"]} == {"leases"}


def test_a_false_setting_overrides_the_chart_s_own():
    objects = render({"webhook": {"enabled": True}, "settings": {"webhook": {"route": False}}})
    webhook = yaml.safe_load(objects["ConfigMap", "fairpack"]["data"]["settings.yaml"])["webhook"]
    assert (webhook["route"], webhook["port"]) == (False, 8443)


def test_only_reclaim_may_evict():
    assert "pods/eviction" not in json.dumps(render()["ClusterRole", "fairpack"])
    assert "pods/eviction" in json.dumps(render(EVERYTHING)["ClusterRole", "fairpack"])


@pytest.mark.usefixtures("prometheus_operator")
def test_install_upgrade_and_uninstall(control_plane, api):
    def authorities():
        webhook = api.get(f"{ADMISSION}:mutatingwebhookconfigurations", "fairpack")["webhooks"][0]
        secrets = api.list("secrets", NAMESPACE, fieldSelector="type=kubernetes.io/tls")
        return {webhook["clientConfig"]["caBundle"], *(s["data"]["ca.crt"] for s in secrets)}

    def leftovers():
        kinds = ["secrets", "services", "apps/v1:deployments", "apps/v1:daemonsets"]
        kinds += ["rbac.authorization.k8s.io/v1:clusterrolebindings"]
        kinds += [
            f"{ADMISSION}:{k}"
            for k in ("mutatingwebhookconfigurations", "validatingadmissionpolicies")
        ]
        return [k for k in kinds if api.list(k, labelSelector="app.kubernetes.io/name=fairpack")]

    with chart.installed(control_plane) as upgrade:
        assert "schedulerName: fairpack" in upgrade({"replicas": 3})
        with pytest.raises(HelmError, match="exists and cannot be imported"):
            helm("install", "second", CHART, kubeconfig=control_plane.kubeconfig)
    assert leftovers() == []

    fixed_address = {"service": BEHIND_DEFAULT["service"]}
    with chart.installed(control_plane, EVERYTHING, fixed_address) as upgrade:
        assert len(leftovers()) == 7
        (first,) = authorities()
        upgrade(EVERYTHING, fixed_address, {"replicas": 3})
        assert authorities() == {first}
        assert "https://10.96.0.77:8888" in upgrade(EVERYTHING, BEHIND_DEFAULT)
        (second,) = authorities()
        assert second != first
    assert leftovers() == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_scheduler_s_pod_meets_the_restricted_level(api, layout):
    chart.ensure_namespace(api, "restricted")
    labels = chart.read_yaml("deploy/namespace.yaml")["metadata"]["labels"]
    api.patch("namespaces", "restricted", {"metadata": {"labels": labels}})
    assert "PodSecurity" in try_pod(api, pod(namespace="restricted"))
    manifest = pod(namespace="restricted") | {"spec": pod_spec(render(*LAYOUTS[layout]))}
    assert try_pod(api, manifest) == ""


def test_the_policy_stops_the_very_pods_that_fairpack_counts(control_plane, api, eventually):
    other = {"schedulerName": "other"}
    names = [*MANAGED_RESOURCES, "amd.com/cpx_nps4", "example.com/nic", "nvidia.com/gpudirect"]
    manifests = [pod(limits={name: 1}, **other) for name in names if "alibaba" not in name]
    manifests += [pod(**other), gpu_pod(gpus=0, **other), share_pod(**other)]
    manifests += [pod(initContainers=[container("init", {"amd.com/gpu": 1})], **other)]
    manifests += [pod(containers=[{"name": "bare", "image": "pause"}], **other)]
    with chart.installed(control_plane, {"admissionPolicy": {"enabled": True}}):
        eventually(lambda: try_pod(api, gpu_pod(**other)))
        for manifest in manifests:
            counted = bool(Reader().pod(manifest).request.claims)
            assert ("schedulerName to fairpack" in try_pod(api, manifest)) == counted, manifest
            assert counted or try_pod(api, manifest) == ""
        assert "use a nodeSelector" in try_pod(api, gpu_pod(nodeName="n"))
        assert try_pod(api, gpu_pod(namespace="kube-system", **other)) == ""
    eventually(lambda: not try_pod(api, gpu_pod(**other)))


def test_a_webhook_that_is_down_blocks_no_pod(control_plane, api, kubectl, eventually):
    def has_failed_open():
        assert try_pod(api, gpu_pod()) == ""
        return 'fail_open_count{name="pods.fairpack.io"' in kubectl("get", "--raw=/metrics")

    with chart.installed(control_plane, {"webhook": {"enabled": True}}, chart.on_loopback()):
        chart.point_the_service_here(api)
        eventually(has_failed_open)


def test_the_plain_manifests_and_examples_are_accepted(control_plane, kubectl):
    chart.ensure_namespace(control_plane.api, NAMESPACE)
    kubectl("apply", "--server-side", "--force-conflicts", f"--filename={CHART}/crds")
    kubectl("wait", "--for=condition=Established", f"--filename={CHART}/crds")
    kubectl("apply", "--dry-run=server", "--kustomize=deploy")
    kubectl("apply", "--dry-run=server", "--filename=deploy/examples")
    for example in yaml.safe_load_all((chart.ROOT / "deploy/examples/pods.yaml").read_text()):
        read = Reader().pod(example | {"metadata": {"uid": "1", **example["metadata"]}})
        assert (bool(read.request.claims), read.problem) == (True, None)
