from kiso_htcondor.verify.flocking import diagnose_links

__all__ = ["diagnose_links"]
