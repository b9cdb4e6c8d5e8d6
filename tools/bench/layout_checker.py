"""Times the layout checker on PyTorch's known faults, and on right operations.

python tools/bench/layout_checker.py
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F

from stridewise.testing import check_layouts

sys.path.insert(0, str(Path(__file__).parents[2] / "python/tests/peers/checker"))
from test_checker_on_peers import FAULTS, t  # type: ignore[import-not-found]

RIGHT = {
    "add, 3 x 4": (torch.add, [t(3, 4), t(3, 4)]),
    "mm and backward, 3 x 4": (torch.mm, [t(3, 4, grad=True), t(4, 4)]),
    "conv2d and backward": (F.conv2d, [t(2, 3, 8, 8, grad=True), t(4, 3, 3, 3, grad=True)]),
    "neg, 512 x 512": (torch.neg, [t(512, 512)]),
    "rms_norm, 512 x 4096": (F.rms_norm, [t(512, 4096), (4096,), t(4096)]),
}

torch.set_num_threads(1)
for name, (fn, args, *_) in (FAULTS | RIGHT).items():
    start, used = time.perf_counter(), sum(os.times()[:4])
    report = check_layouts(fn, args)
    seconds, used = time.perf_counter() - start, sum(os.times()[:4]) - used
    print(
        f"{name:24} {seconds:5.2f} s, {used:5.2f} of processor  {report.verdict:7} {report.cases}"
    )
