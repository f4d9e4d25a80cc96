import re
import subprocess
import sys
from pathlib import Path

from tests.support.mutation import KINDS


def test_damaged_files_end_in_a_result_or_a_clear_error():
    """In a process of its own, which a crash or a hang cannot take the other tests down with."""
    command = [sys.executable, "-m", "tests.support.fuzz", "--cases", "300"]
    ended = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    counts = {label: int(count) for label, count in re.findall(r"(.+): (\d+)", ended.stdout)}
    assert sum(counts.values()) == 300
    assert len(counts) == 2 * len(KINDS), "each kind of file must give both results and errors"
