"""A git project whose gateway can spawn `worker.py`."""

import subprocess
import sys
from pathlib import Path

WORKER = {"command": sys.executable, "args": ["-S", str(Path(__file__).with_name("worker.py"))]}


def git(folder, *words):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.invalid"]
    done = subprocess.run(["git", *identity, *words], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def make_repository(project):
    (project / "shared.txt").write_text("one\n")
    git(project, "init", "-q", "-b", "main")
    git(project, "add", "shared.txt")
    git(project, "commit", "-qm", "Start")


def finished(gateway, name):
    while not (state := gateway.call("fracta_wait", names=name))["done"]:
        continue
    return state["agents"][0]


def spawn(gateway, name, code, **options):
    return gateway.call("fracta_spawn", task=name, brief=code, **{"runtime": "worker", **options})


def run(gateway, name, code, **options):
    spawn(gateway, name, code, **options)
    return finished(gateway, name)


def status(gateway, name):
    return gateway.call("fracta_wait", names=name, wait=0)["agents"][0]["status"]


def output(gateway, name):
    return gateway.call("fracta_peek", name=name, limit=500)["output"]
