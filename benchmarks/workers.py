"""An experiment's throughput on one worker and on two, each held to one core: python -m benchmarks.workers

It needs Linux, to pin the processes, and two idle cores. The share of the cores that it got is printed too,
because a ratio taken beside other work means nothing.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = [sys.executable, str(Path(__file__).parent.parent / "run_tracker.py"), "experiment"]
EXPERIMENT = """
clips: [{{simulate: [roundabout, junction], duration_s: {duration_s}}}]
seeds: {seeds}
sweep: {{tracking.appearance.dimensions: [10, 15, 20, 25]}}
"""


def timed(folder: Path, workers: int, seeds: int, duration_s: float) -> float:
    """Seconds for the whole command: starting, simulating, tracking, scoring and the report."""
    file = folder / "bench.yaml"
    file.write_text(EXPERIMENT.format(seeds=list(range(seeds)), duration_s=duration_s))
    cores = set(sorted(os.sched_getaffinity(0))[:workers])
    command = [*COMMAND, str(file), "--out", tempfile.mkdtemp(dir=folder), "--workers", str(workers)]
    began_s, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        command, check=True, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, cores)
    )
    took_s, after = time.perf_counter() - began_s, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{8 * seeds} runs, {workers} workers: {took_s:.1f} s, {cpu_s / took_s / workers:.0%} busy")
    return took_s


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        timed(Path(scratch), 1, 1, 3)  # fills Numba's cache
        one_s, two_s = (timed(Path(scratch), workers, 4, 20) for workers in (1, 2))
    print(f"two workers give {one_s / two_s:.2f}x the throughput of one")
