"""A sample of sweep.py: each fault, in each scenario, at a call that is drawn at random."""

import random
from concurrent.futures import ProcessPoolExecutor

import pytest
from sweep import FAULTS, SCENARIOS, all_cases, outcome_of


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_failed_or_hung_call_loses_anything(scenario, tmp_path):
    cases = all_cases(scenario, tmp_path)
    assert len(cases) > 100 * len(FAULTS)
    draw = random.Random(scenario)
    sample = [draw.choice([case for case in cases if (case.kind, case.error) == fault]) for fault in FAULTS]
    with ProcessPoolExecutor(2) as pool:
        outcomes = list(pool.map(outcome_of, sample))
    assert "FAILED" not in outcomes
    assert {"continued", "resumed"} <= set(outcomes)
