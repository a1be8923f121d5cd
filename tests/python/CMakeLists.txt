ringfuse_add_pytest(Python.ranks test_ranks.py python)
ringfuse_add_pytest(Python.jobs test_jobs.py python)
