"""Tractline beside its peers, as ratios in one run. Run `python -m benchmarks [NAME]...`."""
