"""The doctor on three hosts with shaped links.

Load on the machine can make any link or rank slow, and then the doctor is right to say so. So its findings are checked
against the speeds that it reports, and the fault is scaled to those.
"""

import json

from bed import bed_of, bed_verb, change

SLOW_BELOW = 0.6  # The default.


def outliers(items, field):
    upper_quartile = sorted(item[field] for item in items)[3 * len(items) // 4]
    return [item for item in items if item[field] < SLOW_BELOW * upper_quartile]


def run_doctor(bed):
    """Returns the JSON, after checking that the findings name what was measured as slow and nothing else."""
    ended = bed_verb("on", bed, "tb0", *"mpirun -H tb1,tb2,tb3 ringfuse doctor --device cpu --json".split())
    assert ended.returncode in (0, 3), ended.stdout + ended.stderr
    results = json.loads(ended.stdout)
    assert ended.returncode == (3 if results["findings"] else 0)
    hosts = [rank["host"] for rank in results["ranks"]]
    assert hosts == ["tb1", "tb2", "tb3"] and len(results["links"]) == 6

    named = {"link": [], "compute": [], "libraries": []}
    for finding in results["findings"]:
        named[finding["kind"]].append(finding["host"])
    assert named["libraries"] == []
    assert named["compute"] == [rank["host"] for rank in outliers(results["ranks"], "flops_per_s")], results
    slow_links = outliers(results["links"], "bytes_per_s")
    senders = {hosts[link["from"]] for link in slow_links}
    assert set(named["link"]) <= senders | {hosts[link["to"]] for link in slow_links}, results
    assert bool(slow_links) <= len(named["link"]) <= len(senders), results
    return results


def test_the_doctor_names_the_host_whose_link_is_slow_and_none_on_a_healthy_bed(tmp_path):
    with bed_of(3, tmp_path) as bed:
        change("shape", bed, "1gbit")
        slowest_mbit = min(link["bytes_per_s"] for link in run_doctor(bed)["links"]) * 8 / 1e6

        change("shape", bed, f"{max(1, round(slowest_mbit / 10))}mbit", "tb2")
        findings = run_doctor(bed)["findings"]
        messages = [each["message"] for each in findings if (each["kind"], each["host"]) == ("link", "tb2")]
        assert len(messages) == 1 and "tb2 sends slowly" in messages[0], findings
