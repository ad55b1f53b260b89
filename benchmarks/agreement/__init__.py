"""The parts of simulator_agreement.py."""
