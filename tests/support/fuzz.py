"""Runs the command line on damaged files, under caps on memory and time. Each must end in a result or a clear error.

python -m tests.support.fuzz --cases 10000 --conformance     damages the specification's node tests too
python -m tests.support.fuzz --first SEED --cases 1 --keep FOLDER     repeats one case, and leaves its file
"""

import argparse
import contextlib
import io
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from onnxscope_app import cli
from tests.support.mutation import Corpus

MEMORY = 4 << 30
CPU_SECONDS = 20
WALL_SECONDS = 300
FINE = ("result", "clear error")


def attempt(line):
    """What came of a command, and where if it was a fault."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors := io.StringIO()):
        try:
            cli.main(line.split())
        except SystemExit as end:
            status, cause = end.code, end.__context__
    message = errors.getvalue()
    if status in (0, 1, 4) and not message:
        return "result", ""
    if status in (2, 3) and len(message.splitlines()) == 1 and "internal failure" not in message:
        return "clear error", ""
    frames = [frame for frame in traceback.extract_tb(cause and cause.__traceback__) if "onnxscope" in frame.filename]
    return "internal failure", " ".join([*(f"{Path(f.filename).name}:{f.lineno}" for f in frames[-2:]), message[:200]])


def work(corpus, seeds, pipe):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("always", RuntimeWarning)
    for seed in seeds:
        kind, name, data, line = corpus.case(random.Random(seed))
        Path(name).write_bytes(data)
        pipe.send((seed, kind, line))
        # With no handler, either signal ends the process, even within a library.
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(WALL_SECONDS)
        pipe.send(attempt(line))


def outcomes(corpus, seeds):
    """A worker that dies is replaced by one that starts at the next seed."""
    while seeds:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        worker = multiprocessing.get_context("fork").Process(target=work, args=(corpus, seeds, theirs), daemon=True)
        worker.start()
        theirs.close()
        alive = True
        while seeds and alive:
            case, seeds = ours.recv(), seeds[1:]
            try:
                yield *case, *ours.recv()
            except EOFError:
                worker.join()
                alive = False
                late = -worker.exitcode in (signal.SIGPROF, signal.SIGALRM)
                yield *case, "hang" if late else "crash", f"exit code {worker.exitcode}"
        worker.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--conformance", action="store_true")
    parser.add_argument("--only", metavar="KIND", help="such as model, input or reply")
    parser.add_argument("--keep", type=Path)
    options, counts = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(options.keep or folder):
        corpus = Corpus(Path(), options.conformance, options.only)
        for seed, kind, line, outcome, detail in outcomes(corpus, range(options.first, options.first + options.cases)):
            counts[kind, outcome] += 1
            if outcome not in FINE:
                print(f"seed {seed}, {outcome}: {line}: {' '.join(detail.split())}", flush=True)
    for (kind, outcome), count in sorted(counts.items()):
        print(f"{kind}, {outcome}: {count}")
    return any(outcome not in FINE for _, outcome in counts)


if __name__ == "__main__":
    sys.exit(main())
