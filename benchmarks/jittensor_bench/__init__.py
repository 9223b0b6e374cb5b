"""The benchmark that `python -m jittensor bench` and asv share."""
