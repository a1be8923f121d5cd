"""A sample of sweep.py: each fault, in each scene, at a call that is drawn at random."""

import random
from concurrent.futures import ProcessPoolExecutor

import pytest
from sweep import FAULTS, SCENES, all_cases, outcome_of


@pytest.mark.parametrize("scene", SCENES)
def test_no_failed_or_hung_call_loses_anything(scene, tmp_path):
    cases = all_cases(scene, tmp_path)
    assert len(cases) > 100 * len(FAULTS)
    draw = random.Random(scene)
    sample = [draw.choice([case for case in cases if (case.kind, case.error) == fault]) for fault in FAULTS]
    with ProcessPoolExecutor(2) as pool:
        outcomes = list(pool.map(outcome_of, sample))
    assert "FAILED" not in outcomes
    assert {"went on", "resumed"} <= set(outcomes)
