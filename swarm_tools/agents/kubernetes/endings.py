"""Reads from a Job and its pods how a turn ended."""

import signal
from datetime import datetime

from gateway.toolkit.feature import Json
from swarm_tools.agents.launcher import Ending

DELETED = Ending("lost", reason="Its Job was deleted.")


def conclusion(job: Json) -> Json | None:
    """The condition that Kubernetes adds once the Job's pod has stopped."""
    conditions = job.get("status", {}).get("conditions", ())
    return next(
        (each for each in conditions if each["type"] in ("Complete", "Failed") and each["status"] == "True"),
        None,
    )


def may_be_stuck(job: Json, now: float, patience: float) -> bool:
    age = now - datetime.fromisoformat(job["metadata"]["creationTimestamp"]).timestamp()
    return age > patience and not job.get("status", {}).get("ready")


def of_concluded(condition: Json, pods: list[Json]) -> Ending:
    if condition["type"] == "Complete":
        return Ending("exited", 0)
    if condition.get("reason") == "DeadlineExceeded":
        return Ending("timed_out")
    if not pods:
        return Ending("lost", reason="Its pod was deleted, as when a node is drained or lost.")
    status, ended = pods[0]["status"], _state(pods[0], "terminated")
    if status.get("reason") or not ended:
        return Ending("lost", reason=f"Kubernetes ended its pod. {_words(status)}".strip())
    if ended.get("reason") == "OOMKilled":
        return Ending(
            "lost", reason="It ran out of memory. Raise `agents.kubernetes.resources.limits.memory`."
        )
    if ended.get("reason") in ("StartError", "ContainerCannotRun"):
        return Ending("lost", reason=f"Its container could not start. {_words(ended)}")
    code = ended["exitCode"]
    return Ending("exited", 128 - code if code - 128 in (signal.SIGKILL, signal.SIGTERM) else code)


def of_unstarted(job: Json, pods: list[Json]) -> Ending | None:
    """None if its pod has started after all."""
    if any(pod["status"]["phase"] != "Pending" for pod in pods):
        return None
    why = "No pod was made, as when a quota or an admission policy refuses it."
    if pods:
        unmet = (each for each in pods[0]["status"].get("conditions", ()) if each["status"] == "False")
        why = _words(_state(pods[0], "waiting") or next(unmet, {})) or "It is still pending."
    return Ending(
        "lost",
        reason=f"Its pod did not start within `agents.kubernetes.start_timeout`. {why} "
        f"See: kubectl events --for job/{job['metadata']['name']}",
    )


def _state(pod: Json, kind: str) -> Json | None:
    containers = pod["status"].get("containerStatuses", ())
    return next((each["state"].get(kind) for each in containers if each["name"] == "agent"), None)


def _words(status: Json) -> str:
    return ": ".join(filter(None, (status.get("reason"), status.get("message"))))
