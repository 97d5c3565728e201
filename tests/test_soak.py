import re

import pytest

from support import ROOT, python, succeeded


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_nothing_leaks_over_frames_or_cycles(tiny_bundle, backend):
    """A short run of the benchmark."""
    options = ["--backend", backend, "--frames", 1200, "--cycles", 40]
    table = succeeded(python(ROOT / "benchmarks" / "soak.py", tiny_bundle, *options))
    rows = re.findall(r"\| \d+ \w+ \| (.*) \| (.*) \| (.*) \|", table)
    assert len(rows) == 2
    for row in rows:
        memory, descriptors, threads = ([*map(int, column.split(","))] for column in row)
        assert memory[-1] - memory[1] < 25 and descriptors[-1] == descriptors[0], table
        assert threads[-1] <= threads[1] + 2, table
