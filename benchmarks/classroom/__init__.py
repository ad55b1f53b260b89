"""The parts of hub_trial.py."""
