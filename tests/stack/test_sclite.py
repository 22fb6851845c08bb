import random
import re
import subprocess
from dataclasses import astuple

import pytest
from corpora import write_text

from signreel.scoring.metrics import METRICS

pytestmark = pytest.mark.stack


def test_random_cases_align_as_in_sclite(tmp_path):
    rng = random.Random(0)
    cases = [[" ".join(rng.choices("ABCDa", k=rng.randint(1, 12))) for _ in range(2)] for _ in range(3000)]
    for side, name in enumerate(("ref", "hyp")):
        write_text(tmp_path / name, *(f"{case[side]} (s_{number:04d})" for number, case in enumerate(cases)))
    command = "sctk sclite -r ref trn -h hyp trn -i spu_id -o pralign stdout".split()
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    theirs = [tuple(map(int, each)) for each in re.findall(r"Scores: \(#C #S #D #I\) \d+ (\d+) (\d+) (\d+)", output)]
    assert [astuple(METRICS["phoenix"].errors(*case))[:3] for case in cases] == theirs
