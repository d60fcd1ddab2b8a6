"""Conversion on the GCS emulator, with and without a delay on every request, and what it asks of the store."""

import asyncio
import json
import re
import statistics
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

from benchmarks.compare import emulated_bucket
from benchmarks.harness import measure, print_table, work_folder, write_validation_tar

RUNS, DELAY_SECONDS, SHARDS = 1, 0.030, 64
# Fewer with the binary, since the emulator holds it in memory several times.
IMAGES = {"tfrecord": 5000, "binary,tfrecord": 1500}
_REQUEST = re.compile(rb"(GET|POST|PUT|DELETE) /\S* HTTP/1.1\r\n")


class Relay:
    """Passes bytes on, holds each request back, and counts. Lighter than an HTTP proxy, as it shares the cores."""

    def __init__(self, upstream: str, delay: float) -> None:
        self.counts: Counter[str] = Counter()
        self._upstream, self._delay, self._loop = int(upstream.rpartition(":")[2]), delay, asyncio.new_event_loop()
        server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, limit=1 << 20))
        self.port = server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", self._upstream, limit=1 << 20)
        await asyncio.gather(self._pump(reader, requests, "sent"), self._pump(answers, writer, "received"))

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, direction: str) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                self.counts[direction] += len(data)
                if direction == "sent" and _REQUEST.match(data):
                    self.counts["requests"] += 1
                    await asyncio.sleep(self._delay)
                elif data.startswith(b"HTTP/1.1"):  # An upload's address must lead through here too.
                    data = data.replace(b"127.0.0.1:%d" % self._upstream, b"127.0.0.1:%d" % self.port, 1)
                writer.write(data)
                await writer.drain()
        writer.close()


def timed_build(bucket: str, write: str) -> None:
    """Prints how long the conversion stage took."""
    from beam_pipeline.base.progress import Progress
    from beam_pipeline.request import dataset_settings
    from beam_pipeline.runners.launch import launch

    seen: list[float] = []

    def note(progress: Progress) -> None:
        if progress.stage == "converting":
            seen.append(time.monotonic())

    options = {"input": f"{bucket}/val.tar", "output": f"{bucket}/out", "write": write, "shards": SHARDS}
    launch(dataset_settings(options), [], on_progress=note)
    print(json.dumps(seen[-1] - seen[0]))


def main() -> None:
    rows = []
    with work_folder(1e9) as folder:
        for write, images in IMAGES.items():
            tar = write_validation_tar(folder / "val.tar", images)
            rates: dict[float, list[float]] = {0.0: [], DELAY_SECONDS: []}
            for delay in [*rates] * RUNS:
                with emulated_bucket(tar) as (url, bucket):
                    relay = Relay(url, delay)
                    host = f"STORAGE_EMULATOR_HOST=http://127.0.0.1:{relay.port}"
                    result = measure(["env", host, sys.executable, "-m", "benchmarks.latency", bucket, write])
                rates[delay].append(images / json.loads(result.output.splitlines()[-1]))
                print(f"{write}, {delay} s: {result.seconds:.1f} s", file=sys.stderr, flush=True)
            near, far = map(statistics.median, rates.values())
            each = {name: count / images for name, count in relay.counts.items()}
            rows.append(
                (
                    f"{write}, {images:,} images",
                    f"{near:.0f}",
                    f"{far:.0f}",
                    f"{far / near:.0%}",
                    f"{each['requests']:.2f}",
                    f"{each['received'] / 1e3:.0f}",
                    f"{each['sent'] / 1e3:.0f}",
                    f"{1000 * result.cpu_seconds / images:.1f}",
                )
            )
    print(f"Runs of each: {RUNS}. The last four columns are an image's share of the whole build.")
    print_table(("Writes", "Images/s", "With 30 ms", "Kept", "Requests", "kB read", "kB written", "CPU ms"), rows)


if __name__ == "__main__":
    timed_build(*sys.argv[1:]) if sys.argv[1:] else main()
