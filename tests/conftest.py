pytest_plugins = ["skips"]  # In support/.
