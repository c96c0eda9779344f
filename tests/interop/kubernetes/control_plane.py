"""A real etcd, kube-apiserver and kube-controller-manager on loopback. No other cluster is ever named."""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, suppress

import httpx2
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.harness import TOOLS, eventually, free_port, wait_for_port

BIN = TOOLS / "kubernetes/bin"
NAMESPACE = "swarm"
CORE, BATCH = f"/api/v1/namespaces/{NAMESPACE}", f"/apis/batch/v1/namespaces/{NAMESPACE}"
CONTROLLERS = ("job", "garbage-collector", "serviceaccount", "deployment", "replicaset")


class ControlPlane(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self._token, self._port = folder, secrets.token_hex(), free_port()
        self._certificate = folder / "apiserver.crt"

    def start(self):
        key = ec.generate_private_key(ec.SECP256R1())
        (self.folder / "key").write_bytes(
            key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        )
        (self.folder / "tokens").write_text(f"{self._token},admin,admin,system:masters\n")
        self._etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._run(
            "etcd", listen_client_urls=self._etcd, advertise_client_urls=self._etcd, listen_peer_urls=peers
        )
        self.start_api()
        self._admin = self.kubeconfig("admin", self._token)
        self._run(
            "kube-controller-manager",
            kubeconfig=self._admin,
            controllers=",".join(f"{name}-controller" for name in CONTROLLERS),
            leader_elect="false",
            secure_port=0,
            kube_api_qps=200,
        )
        strict = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.send("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": strict}})
        return self

    def start_api(self):
        self.api = self._run(
            "kube-apiserver",
            etcd_servers=self._etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=self._port,
            cert_dir=self.folder,
            token_auth_file="tokens",
            authorization_mode="RBAC",
            service_account_issuer="https://127.0.0.1",
            service_account_key_file="key",
            service_account_signing_key_file="key",
            service_cluster_ip_range="10.96.0.0/24",
        )
        wait_for_port(self._port)
        self.http = self.enter_context(
            httpx2.Client(
                base_url=f"https://127.0.0.1:{self._port}",
                headers={"Authorization": f"Bearer {self._token}"},
                verify=ssl.create_default_context(cafile=self._certificate),
                trust_env=False,
                timeout=60,
            )
        )
        eventually(self._is_ready, 120)

    def send(self, method, path, body=None, **query):
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        reply = self.http.request(method, path, json=body, params=query, headers=headers)
        assert reply.is_success, reply.text
        return reply.json()

    def items(self, path, selector="fracta/turn"):
        return self.send("GET", path, labelSelector=selector)["items"]

    def kubeconfig(self, name, token):
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": str(self._certificate),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        (path := self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        return path

    def helm(self, *words):
        command = [BIN / "helm", "--kubeconfig", self._admin, "--namespace", NAMESPACE, *words]
        return subprocess.run(command, env={"HOME": str(self.folder)}, capture_output=True, text=True)

    def _is_ready(self):
        with suppress(httpx2.TransportError):
            return self.http.get("/readyz").is_success

    def _run(self, program, **flags):
        words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        with (self.folder / f"{program}.log").open("a") as log:
            process = subprocess.Popen(
                [BIN / program, *words], cwd=self.folder, env={}, stdout=log, stderr=log
            )
        self.enter_context(process)
        self.callback(process.kill)
        return process
