"""Backends for the gateway's own tests."""

import subprocess
import sys
from pathlib import Path

from tests.harness import free_port, python_server, wait_for_port

SDK_SERVER = Path(__file__).with_name("sdk_server.py")


def scripted(*tools, **settings):
    return python_server(Path(__file__).with_name("scripted.py"), *tools, **settings)


class WebServer:
    """The SDK server on a loopback port that it keeps across restarts."""

    def __init__(self, *tls):
        self.port, self._tls = free_port(), tls
        self.base = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        command = [sys.executable, SDK_SERVER, str(self.port), *self._tls]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_for_port(self.port)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()
