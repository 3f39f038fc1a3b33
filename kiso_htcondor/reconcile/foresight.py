from kiso_htcondor.reconcile.boxes import platform_of
from kiso_htcondor.reconcile.boxes import refuse_unsupported_boxes as refuse_hopeless_machines

__all__ = ["platform_of", "refuse_hopeless_machines"]
