ringfuse_add_pytest(Python.ranks test_ranks.py python)
ringfuse_add_pytest(Python.jobs test_jobs.py python)
ringfuse_add_pytest(Python.slurm test_slurm_jobs.py python)
ringfuse_add_pytest(Python.entry_point test_entry_point.py python)
