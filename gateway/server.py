"""Starts the gateway's parts in order, and stops them in reverse."""

import asyncio
import contextlib
import fcntl
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import uvloop
from redis import RedisError

from gateway.access.directory import new_token
from gateway.features import installed_features
from gateway.host import Host
from gateway.http.app import Application
from gateway.http.listening import bind, local_url, web_server
from gateway.instance import Instance, lock_stores, make_home, open_lock, try_lock
from gateway.logs import start_logging
from gateway.processes import Processes
from gateway.project import Project, create_private
from gateway.relay.endpoint import Relay
from gateway.settings.loading import SettingsReader
from gateway.settings.model import Settings, split_address
from gateway.stores.connections import open_stores
from gateway.tuning import allow_many_connections, settle_memory
from gateway.upkeep import start_upkeep, subscribe_handlers

type Started = Callable[[Host], Coroutine[None, None, None]]

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@dataclass(frozen=True)
class Options:
    host: str | None = None
    port: int | None = None
    temporary: bool = False

    def over(self, settings: Settings) -> Settings:
        if self.temporary:
            return settings.model_copy(update={"listen": "127.0.0.1:0"})
        if self.host is None and self.port is None:
            return settings
        name, port = split_address(settings.listen)
        return settings.model_copy(
            update={"listen": f"{self.host or name}:{port if self.port is None else self.port}"}
        )


def serve(project: Project, options: Options, started: Started) -> None:
    """Runs the gateway until it is told to stop. `started` runs beside it, once it answers."""
    features = installed_features()
    reader = SettingsReader(features)
    written = reader.read(project.config)
    settings = options.over(written)
    make_home(project)
    allow_many_connections()
    embedded = "embedded" in (settings.stores.state, settings.stores.graph)
    lock = lock_stores(project) if embedded else None
    with bind(project, settings) as listener, contextlib.closing(Processes(lock)) as processes:

        async def run() -> None:
            token = create_private(project.home / "operator-token", new_token().encode()).decode()
            async with open_stores(project, settings.stores, processes) as stores:
                host = Host(
                    project,
                    features,
                    reader,
                    settings,
                    stores,
                    processes,
                    local_url(listener, settings),
                    token,
                )
                host.settings_as_written = written
                async with _running(host) as relay:
                    await _answer_requests(host, relay, listener, options, started)

        uvloop.run(run())


@asynccontextmanager
async def _running(host: Host) -> AsyncIterator[Relay]:
    start_logging(host.masker)
    host.leads = host.settings.stores.state == "embedded"
    async with AsyncExitStack() as stack:
        stack.callback(host.audit.close)
        stack.push_async_callback(host.tasks.stop)
        await host.mirror.load()
        host.tasks.start(host.mirror.follow())
        await host.events.start()
        host.refresh_policy()
        relay = host.services[Relay] = Relay(host)
        # A moment later, so that a caller who revokes itself still gets its answer.
        host.callers.on_barred(lambda: _soon(host.path.interrupt_barred))
        for feature in host.features:
            for service in feature.services:
                instance = await stack.enter_async_context(asynccontextmanager(service)(host))
                host.services[type(instance)] = instance
        subscribe_handlers(host)
        stack.push_async_callback(host.backends.stop)
        host.backends.reconcile()
        start_upkeep(host, relay)
        yield relay
        with contextlib.suppress(RedisError, TimeoutError):
            await asyncio.wait_for(host.callers.save_sightings(), 1)


async def _answer_requests(
    host: Host, relay: Relay, listener: socket.socket, options: Options, started: Started
) -> None:
    server = web_server(Application(host, relay), host.project, host.settings)

    def stop() -> None:
        server.should_exit = True
        relay.listeners.close_all()

    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:
            asyncio.get_running_loop().add_signal_handler(number, stop)
    if options.temporary:
        host.tasks.start(_stop_when_unused(host.project, stop))
    certificate = str(host.project.root / host.settings.tls.cert) if host.settings.tls else None
    host.record(
        host.system, "gateway_start", {"replica": host.replica, "settings": host.settings_as_written.digest}
    )
    await host.events.publish("gateway.started", {"replica": host.replica})
    machine = None if host.stores.embedded else socket.gethostname()
    instance = Instance(os.getpid(), host.local_url, certificate, options.temporary, machine)
    instance.announce(host.project, host.replica)
    host.tasks.start(started(host))
    settle_memory()
    await server.serve([listener])


async def _stop_when_unused(project: Project, stop: Callable[[], None]) -> None:
    """Commands hold this lock, shared, while they need the gateway. Holding it here makes new ones wait."""
    users = open_lock(project.home / "users")
    while not try_lock(users, fcntl.LOCK_EX):
        await asyncio.sleep(0.2)
    stop()


def _soon(callback: Callable[[], None]) -> None:
    asyncio.get_running_loop().call_later(0.2, callback)
