ringfuse_add_tests(testbed SOURCES testbed_test.cpp)
add_dependencies(testbed_tests ringfuse ranks)

# One file, since its scenarios run side by side on one SLURM.
ringfuse_add_pytest(Slurm.jobs test_slurm.py slurm)
ringfuse_add_pytest(Slurm.lost_hosts test_lost_hosts.py slurm)
ringfuse_add_pytest(Slurm.scripts test_scripts.py slurm)
ringfuse_add_pytest(Testbed.doctor test_doctor.py testbed RUN_SERIAL ON)
