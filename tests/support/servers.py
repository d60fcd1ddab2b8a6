"""Real servers on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

import requests

REPOSITORY = Path(__file__).parents[2]
# Below the ports that the system picks by itself, which start at 32,768. Each test process has a range of its own.
_PORTS_PER_PROCESS = 200
_FIRST_PORT = 12_000 + os.getpid() % 100 * _PORTS_PER_PROCESS
_PORTS = cycle(range(_FIRST_PORT, _FIRST_PORT + _PORTS_PER_PROCESS))


def find_tool(name):
    return shutil.which(name, path=f"{REPOSITORY / '.tools' / 'bin'}{os.pathsep}{os.environ['PATH']}")


def free_port():
    """A port for a server that binds it only seconds later, so one that the system gives to nobody meanwhile."""
    for port in islice(_PORTS, _PORTS_PER_PROCESS):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("All of this process's ports are in use.")


@contextmanager
def serving(command, port, **settings):
    """Yields the process once it accepts connections."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), **(quiet | settings))
    try:
        deadline = time.monotonic() + 90
        while True:
            assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def gcs_emulator():
    """Yields its URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    if server := find_tool("fake-gcs-server"):
        command = [
            server,
            "-scheme",
            "http",
            "-host",
            "127.0.0.1",
            "-port",
            port,
            "-log-level",
            "error",
            "-backend",
            "memory",
        ]
        command += ["-external-url", url, "-public-host", f"127.0.0.1:{port}"]
    else:
        command = [sys.executable, "-m", "gcp_storage_emulator", "start", "-H", "127.0.0.1", "--port", port, "-M"]
    with serving(command, port):
        yield url


def make_gcs_bucket(emulator):
    name = f"bucket-{uuid.uuid4().hex[:12]}"
    requests.post(f"{emulator}/storage/v1/b?project=test", json={"name": name}, timeout=30).raise_for_status()
    return f"gs://{name}"


@contextmanager
def s3_server():
    port = free_port()
    with serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def seaweedfs(weed, identities):
    """Yields the URL of SeaweedFS's S3 gateway, which knows these `identities`. `weed` is the program."""
    ports = [free_port() for _ in range(8)]
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    with tempfile.TemporaryDirectory() as folder:  # Not pytest's, whose path may be too long for a socket.
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        flags = dict(zip(names, ports, strict=True)) | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.peers": "none",  # Else the one master waits for an election.
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 256,
            "volume.minFreeSpace": "100MiB",
            "filer": "true",
            "filer.localSocket": f"{folder}/filer.sock",
            "s3": "true",
            "s3.config": f"{folder}/s3.json",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        # It would take the tests' AWS keys for those of an administrator.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        command = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
        try:
            with serving(command, ports[0], cwd=folder, env=environment):
                yield f"http://127.0.0.1:{ports[0]}"
        finally:
            for port in ports:  # No flag moves these sockets, and a killed server leaves them.
                for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                    leftover.unlink()
