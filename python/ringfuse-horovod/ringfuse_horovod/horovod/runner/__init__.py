"""ringfuse has no launcher of its own. This holds only the helper that Horovod's test suite imports."""
