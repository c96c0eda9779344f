"""Plays the kubelet: runs a pod's own command, variables and mounts under bubblewrap, and reports its status."""

import base64
import subprocess
import sys
from pathlib import Path

from tests.interop.kubernetes.control_plane import CORE
from tests.swarm_tools.agents.swarm import WORKER

IMAGE = ("/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix, WORKER["args"][-1])
"""This machine's programs stand in for the image."""


class Kubelet:
    def __init__(self, cluster, volume, folder, reachable=()):
        self._cluster, self._volume, self._folder = cluster, volume, folder
        self._reachable = reachable
        self.running = {}

    def step(self):
        """Starts new pods, ends deleted ones, and reports those that have ended."""
        for pod in self._cluster.items(f"{CORE}/pods"):
            name, process = pod["metadata"]["name"], self.running.get(pod["metadata"]["name"])
            is_deleted = "deletionTimestamp" in pod["metadata"]
            if process and is_deleted:
                process.terminate()
                process.wait()
            if process and (code := process.poll()) is not None:
                del self.running[name]
                self.report_end(pod, code if code >= 0 else 128 - code)
            elif not is_deleted and "nodeName" not in pod["spec"] and pod["status"]["phase"] == "Pending":
                self._start(pod)
            if is_deleted:
                self._cluster.http.delete(f"{CORE}/pods/{name}", params={"gracePeriodSeconds": 0})

    def report(self, pod, phase, state):
        container = {"name": "agent", "state": state, "ready": phase == "Running", "restartCount": 0}
        status = {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(phase == "Running")}],
            "containerStatuses": [container | {"image": "agent", "imageID": ""}],
        }
        self._cluster.send("PATCH", f"{CORE}/pods/{pod['metadata']['name']}/status", {"status": status})

    def report_end(self, pod, code, reason="Error"):
        ended = {"exitCode": code, "reason": reason if code else "Completed"}
        self.report(pod, "Failed" if code else "Succeeded", {"terminated": ended})

    def close(self):
        for process in self.running.values():
            process.kill()
            process.wait()

    def _start(self, pod):
        name, spec = pod["metadata"]["name"], pod["spec"]
        [container], volumes = spec["containers"], {volume["name"]: volume for volume in spec["volumes"]}
        references = {
            variable["name"]: variable["valueFrom"]["secretKeyRef"] for variable in container["env"]
        }
        if not all(self._secret(each) for each in {reference["name"] for reference in references.values()}):
            return
        env = {variable: self._secret(at["name"])[at["key"]].decode() for variable, at in references.items()}
        mounts = [word for mount in container["volumeMounts"] for word in self._mount(name, volumes, mount)]
        image = [word for path in IMAGE for word in ("--ro-bind-try", path, path)]
        remotes = [word for path in self._reachable for word in ("--bind", path, path)]
        user = ["--unshare-user", "--uid", str(spec["securityContext"]["runAsUser"])]
        rest = ["--dev", "/dev", "--remount-ro", "/", "--unshare-pid", "--die-with-parent"]
        self._cluster.send(
            "POST", f"{CORE}/pods/{name}/binding", {"metadata": {"name": name}, "target": {"name": "node"}}
        )
        self.running[name] = subprocess.Popen(
            [
                "bwrap",
                *user,
                *mounts,
                *image,
                *remotes,
                *rest,
                "--chdir",
                container["workingDir"],
                *container["command"],
            ],
            env={"PATH": "/usr/bin:/bin", **env},
        )
        self.report(pod, "Running", {"running": {}})

    def _mount(self, pod, volumes, mount):
        volume = volumes[mount["name"]]
        if "persistentVolumeClaim" in volume:
            source = self._volume / mount["subPath"]
        else:
            (source := Path(self._folder, pod, mount["name"])).mkdir(parents=True)
        for item in volume.get("secret", {}).get("items", ()):
            (source / item["path"]).write_bytes(self._secret(volume["secret"]["secretName"])[item["key"]])
        return "--ro-bind" if mount.get("readOnly") else "--bind", source, mount["mountPath"]

    def _secret(self, name):
        data = self._cluster.http.get(f"{CORE}/secrets/{name}").json().get("data", {})
        return {key: base64.b64decode(value) for key, value in data.items()}
