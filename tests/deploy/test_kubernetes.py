"""The manifests, as the real `kubectl kustomize` renders them. No cluster is involved."""

import shutil

import httpx
import pytest
import yaml

from app.settings import Settings
from tests.deploy.tools import DEPLOY, run_tool
from tests.postgres import free_port
from tests.servers import Server
from tests.shared_data import shared

VERSION = "app.kubernetes.io/version"


def render(folder):
    return run_tool("kubectl", "kustomize", folder, env={"KUBECONFIG": str(folder / "no-cluster")})


def of_kind(manifests, kind):
    return [each for each in yaml.safe_load_all(manifests) if each["kind"] == kind]


def pods_in(manifests):
    """The pod templates: the server's, then the worker's."""
    return [each["spec"]["template"] for each in of_kind(manifests, "Deployment")]


def selects(labels, pod):
    return labels.items() <= pod["metadata"]["labels"].items()


def must_wait_for(new, running):
    """Whether the anti-affinity of the pod `new` forbids every node while the pod `running` exists."""
    (rule,) = new["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    ours, theirs = new["metadata"]["labels"], running["metadata"]["labels"]
    return (
        rule["topologyKey"] == "kubernetes.io/os"
        and selects(rule["labelSelector"]["matchLabels"], running)
        and all(ours[key] != theirs[key] for key in rule["mismatchLabelKeys"])
    )


@pytest.fixture(scope="module")
def manifests():
    return render(DEPLOY / "kubernetes")


@pytest.mark.parametrize("kubernetes", ["1.31", "1.37"])
def test_every_resource_fits_the_api_schema(manifests, kubernetes):
    report = run_tool("kubernetes-validate", "--strict", "-k", kubernetes, "-", input=manifests)
    assert report.count("passed for resource") == len(list(yaml.safe_load_all(manifests)))  # none was skipped


def test_a_new_release_waits_for_every_pod_of_the_old_one(manifests, tmp_path):
    folder = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "next")
    kustomization = folder / "kustomization.yaml"
    tag = yaml.safe_load(kustomization.read_text())["images"][0]["newTag"]
    kustomization.write_text(kustomization.read_text().replace(f'"{tag}"', '"next"', 1))
    upgraded = render(folder)

    old, new = pods_in(manifests), pods_in(upgraded)
    for pod in new:
        containers = pod["spec"]["initContainers"] + pod["spec"]["containers"]
        assert {each["image"].rpartition(":")[2] for each in containers} == {pod["metadata"]["labels"][VERSION]}
        assert [must_wait_for(pod, other) for other in old + new] == [True, True, False, False]
    for before, after in zip(of_kind(manifests, "Deployment"), of_kind(upgraded, "Deployment"), strict=True):
        assert after["spec"]["strategy"] == {"type": "Recreate"}  # a rolling update would wait for ever
        assert after["spec"]["selector"] == before["spec"]["selector"]  # it cannot be changed


def test_requests_and_scaling_concern_only_the_server(manifests):
    (service,), (budget,) = of_kind(manifests, "Service"), of_kind(manifests, "PodDisruptionBudget")
    for labels in (service["spec"]["selector"], budget["spec"]["selector"]["matchLabels"]):
        assert [selects(labels, pod) for pod in pods_in(manifests)] == [True, False]
    (autoscaler,), (server, _) = of_kind(manifests, "HorizontalPodAutoscaler"), of_kind(manifests, "Deployment")
    assert autoscaler["spec"]["scaleTargetRef"]["name"] == server["metadata"]["name"]
    assert "replicas" not in server["spec"]  # or else each `kubectl apply` would undo the scaling


def test_the_pods_commands_and_settings_work_on_postgres(manifests, postgres, tmp_path, orl):
    (config,) = of_kind(manifests, "ConfigMap")
    settings = {name.removeprefix("FACEGATE_").lower(): value for name, value in config["data"].items()}
    assert set(settings) <= set(Settings.model_fields)
    settings |= {"weights_dir": shared("weights"), "networks_dir": tmp_path, "database_url": postgres.new_database()}
    server_pod, worker_pod = (pod["spec"] for pod in pods_in(manifests))
    (check,), (serving,), (working,) = server_pod["initContainers"], server_pod["containers"], worker_pod["containers"]
    on_loopback = {"0.0.0.0": "127.0.0.1", str(serving["ports"][0]["containerPort"]): "0"}

    server, worker = Server(tmp_path / "server", **settings), Server(tmp_path / "worker", **settings)
    try:
        worker.launch(*working["command"][1:])
        server.launch(*(on_loopback.get(word, word) for word in serving["command"][1:]))
        server.environment |= {"HF_HUB_OFFLINE": "1", "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
        assert server.command(*check["command"][1:]).returncode == 0
        assert server.command(*check["command"][1:], weights_dir=tmp_path / "no-weights").returncode != 0
        server.await_ready()
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert httpx.get(server.url + serving[probe]["httpGet"]["path"], trust_env=False).status_code == 200
        with server.site() as site:
            for person in (1, 2):
                site.enrol(f"person-{person}", orl(person, 1), orl(person, 3))
            site.train(method="plsr")
        assert "Job started" in worker.log
        assert "Job started" not in server.log
    finally:
        server.stop()
        worker.stop()
