ringfuse_add_pytest(Docs.references test_references.py docs)

if(RINGFUSE_SANITIZE)
  ringfuse_leave_out(Docs.tutorial* "would take minutes under a sanitizer, and shorter tests cover their code")
else()
  ringfuse_add_pytest(Docs.tutorial test_tutorial.py::test_on_a_laptop docs)
  ringfuse_add_pytest(Docs.tutorial_on_slurm test_tutorial.py::test_on_slurm slurm)
endif()
