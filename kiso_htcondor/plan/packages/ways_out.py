from kiso_htcondor.plan.packages.remedies import ways_to_a_sound_build

__all__ = ["ways_to_a_sound_build"]
