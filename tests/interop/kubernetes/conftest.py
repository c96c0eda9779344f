import json

import pytest
import yaml

from tests.harness import REPOSITORY, Gateway, eventually, free_port
from tests.interop.kubernetes.control_plane import CORE, ControlPlane
from tests.interop.kubernetes.kubelet import Kubelet
from tests.swarm_tools.agents.swarm import WORKER, git, make_repository

VALUES = {
    "image": "fracta:test",
    "agentImage": "fracta-agent:test",
    "ingress": {"host": "fracta.example.com", "tlsSecret": "tls"},
    "networkPolicy": {"clients": [{"namespaceSelector": {"matchLabels": {"role": "ingress"}}}]},
    "settings": {"agents": {"max_running": 1000}, "graph": {"embeddings": "off"}},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """With the chart installed, in a namespace that admits only what the restricted standard allows."""
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start()
        (values := cluster.folder / "values.json").write_text(json.dumps(VALUES))
        done = cluster.helm("install", "fracta", REPOSITORY / "config/helm/fracta", "--values", values)
        assert done.returncode == 0, done.stderr
        eventually(lambda: cluster.http.get(f"{CORE}/serviceaccounts/default").is_success, 120)
        yield cluster


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    source, bare = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("origin")
    make_repository(source)
    git(source, "clone", "-q", "--bare", ".", bare)
    return bare


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    return tmp_path_factory.mktemp("volume")


@pytest.fixture(scope="module")
def gateway(cluster, volume, origin):
    """Has the chart's settings and its service account's rights. Only places and addresses differ."""
    settings = yaml.safe_load(cluster.send("GET", f"{CORE}/configmaps/fracta")["data"]["fracta.yaml"])
    token = cluster.send("POST", f"{CORE}/serviceaccounts/fracta/token", {"spec": {}})["status"]["token"]
    address = f"127.0.0.1:{free_port()}"
    settings |= {"listen": address, "stores": {}}
    settings["runtimes"] = {
        "worker": WORKER
        | {"args": [*WORKER["args"], "$(HOME) it's $$"], "files": {"~/.worker/name": "${agent:name}"}}
    }
    settings["agents"] |= {"root": str(volume / "agents"), "clone": {"url": str(origin)}}
    settings["agents"]["kubernetes"] |= {
        "mount": str(volume),
        "gateway_url": f"http://{address}",
        "kubeconfig": str(cluster.kubeconfig("gateway", token)),
    }
    with Gateway(volume, settings) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def kubelet(cluster, volume, origin, tmp_path_factory):
    kubelet = Kubelet(cluster, volume, tmp_path_factory.mktemp("node"), reachable=[origin])
    yield kubelet
    kubelet.close()
