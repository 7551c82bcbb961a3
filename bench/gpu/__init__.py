"""What the bundle of scripts/gpu_check.sh runs. It needs only Python's own library and torch."""
