"""What the benchmarks share. Each module's `run_benchmark()` yields one `Row` per comparison."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from threadpoolctl import threadpool_limits

from tests.support.ui import iter_process_tree


@dataclass
class Row:
    task: str
    n: int
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    #: The ratio, or the limit, to be met.
    goal: str = ""
    peak_mb: float | None = None
    #: Further columns, by their headings.
    more: dict[str, str] = field(default_factory=dict)

    def format_cells(self):
        peer_seconds = self.peer_seconds
        peer = [f"{peer_seconds:.3g}", f"{peer_seconds / self.seconds:.1f}x"] if peer_seconds else ["", ""]
        memory = f"{self.peak_mb:,.0f}" if self.peak_mb else ""
        cells = [self.task, f"{self.n:,}", f"{self.seconds:.3g}", memory, self.peer, *peer, self.goal]
        headings = ["Task", "n", "Seconds", "Peak MB", "Peer", "Peer's seconds", "Ratio", "Goal"]
        return dict(zip(headings, cells, strict=True)) | self.more


def get_data_directory():
    if not os.environ.get("TRACTLINE_TEST_DATA"):
        sys.exit("Set TRACTLINE_TEST_DATA to the directory of real data.")
    return Path(os.environ["TRACTLINE_TEST_DATA"]).resolve()


def measure_cpu_seconds(task, repeats=3):
    """The least single-thread CPU time of a few calls. A call of over five seconds is not repeated."""
    times = []
    with threadpool_limits(1):
        while len(times) < repeats and not (times and times[0] > 5):
            start = time.process_time()
            task()
            times.append(time.process_time() - start)
    return min(times)


def measure_elapsed(task):
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def measure_command(*command, timeout=None, **options):
    """The elapsed seconds of a command, imports included, and the peak MB of all its processes together."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
        ended = threading.Event()

        def poll_memory():
            nonlocal peak
            while not ended.wait(0.25):
                if timeout and time.perf_counter() - start > timeout:
                    process.kill()
                # Pages that processes share count once. One process's own peak covers the time between two polls.
                pids = list(iter_process_tree(process.pid))
                together = sum(read_kilobytes(pid, "smaps_rollup", "Pss:") for pid in pids)
                peak = max(peak, together, *(read_kilobytes(pid, "status", "VmHWM:") for pid in pids))

        threading.Thread(target=poll_memory).start()
        failed, seconds = process.wait(), time.perf_counter() - start
        ended.set()
        output.seek(0)
        if failed:
            raise RuntimeError(f"{command} failed:\n{output.read().decode()}")
    return seconds, peak / 1024


def measure_tractline(directory, *arguments):
    return measure_command(sys.executable, "-m", "tractline", *arguments, cwd=directory)


def read_kilobytes(pid, file, key):
    try:
        return int(Path(f"/proc/{pid}/{file}").read_text().partition(key)[2].split()[0])
    except OSError, IndexError:
        return 0
