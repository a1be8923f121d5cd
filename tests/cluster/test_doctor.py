"""The doctor compares speeds, so this runs while no other test does."""

import json

from bed import bed_of, bed_verb, change


def test_the_doctor_names_the_host_whose_link_is_slow_and_none_on_a_healthy_bed(tmp_path):
    with bed_of(3, tmp_path) as bed:
        doctor = ["on", bed, "tb0", *"mpirun -H tb1,tb2,tb3 ringfuse doctor --device cpu".split()]
        change("shape", bed, "1gbit")  # So that the links set the pace, and not the processor that the hosts share.
        healthy = bed_verb(*doctor)
        assert healthy.returncode == 0, healthy.stdout + healthy.stderr
        assert "healthy" in healthy.stdout

        change("shape", bed, "200mbit", "tb2")
        ended = bed_verb(*doctor, "--json")
        assert ended.returncode == 3, ended.stderr
        (finding,) = json.loads(ended.stdout)["findings"]
        assert (finding["kind"], finding["host"]) == ("link", "tb2")
        assert "tb2 sends slowly" in finding["message"]
