"""The official suite, through the gateway, against the SDK's fixture server."""

import asyncio
import re
import subprocess
import sys

import pytest

from tests.harness import TOOLS, free_port, wait_for_port

SUITE = TOOLS / "conformance"


@pytest.fixture(scope="module")
def gateway(start_gateway):
    port = free_port()
    command = [sys.executable, SUITE / "server.py", "--port", str(port), "--log-level", "WARNING"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as fixture:
        try:
            wait_for_port(port)
            yield start_gateway(
                {"servers": {"fixture": {"url": f"http://127.0.0.1:{port}/mcp", "prefix": False}}}
            )
        finally:
            fixture.kill()


async def token_proxy(gateway):
    """The suite cannot send a token and the gateway has no mode without one, so this adds it to each request."""
    header = f"\r\nAuthorization: Bearer {gateway.operator.token}\r\n".encode()

    async def copy(reader, writer, edit):
        try:
            while data := await reader.read(1 << 16):
                writer.write(edit(data))
        except ConnectionError:
            pass
        finally:
            writer.close()

    async def forward(reader, writer):
        upstream = await asyncio.open_connection("127.0.0.1", int(gateway.url.rpartition(":")[2]))
        await asyncio.gather(
            copy(reader, upstream[1], lambda data: data.replace(b" HTTP/1.1\r\n", b" HTTP/1.1" + header, 1)),
            copy(upstream[0], writer, lambda data: data),
        )

    return await asyncio.start_server(forward, "127.0.0.1", 0)


@pytest.mark.anyio
@pytest.mark.parametrize(("revision", "scenarios"), [("2025-11-25", 30), ("2026-07-28", 37)])
async def test_every_required_scenario_passes(gateway, revision, scenarios, tmp_path):
    proxy = await token_proxy(gateway)
    suite = await asyncio.create_subprocess_exec(
        SUITE / "node_modules/.bin/node",
        SUITE / "node_modules/@modelcontextprotocol/conformance/dist/index.js",
        *("server", "--url", f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}/mcp"),
        *("--requirements", revision, "--timeout", "30000", "-o", tmp_path),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    report = (await suite.communicate())[0].decode()
    proxy.close()
    summary, _, remarks = report.partition("=== SUMMARY ===")[2].partition("Not scored")
    unscored = set(re.findall(r"[✓✗] (\S+) \(", remarks))
    marks = [mark for mark, name in re.findall(r"([✓✗]) (\S+):", summary) if name not in unscored]
    assert (suite.returncode, marks) == (0, ["✓"] * scenarios), report
