"""Writes workflow.yml: sort each day's bird sightings in parallel, merge them, and count them."""

from pathlib import Path

from Pegasus.api import (
    File,
    Job,
    ReplicaCatalog,
    Transformation,
    TransformationCatalog,
    Workflow,
)

HERE = Path(__file__).resolve().parent

sort, uniq = (
    Transformation(name, site="condorpool", pfn=f"/usr/bin/{name}", is_stageable=False)
    for name in ("sort", "uniq")
)
workflow = Workflow("count-sightings")
replicas = ReplicaCatalog()

days = []
for day in ("monday", "tuesday"):
    seen, ordered = File(f"{day}.txt"), File(f"{day}.sorted")
    replicas.add_replica("local", seen, HERE / seen.lfn)
    job = Job(sort).add_args("-o", ordered, seen).add_inputs(seen)
    workflow.add_jobs(job.add_outputs(ordered, stage_out=False, register_replica=False))
    days.append(ordered)

week, tally = File("week.sorted"), File("tally.txt")
merge = Job(sort).add_args("-m", "-o", week, *days).add_inputs(*days)
count = Job(uniq).add_args("-c", week, tally).add_inputs(week)
workflow.add_jobs(
    merge.add_outputs(week, stage_out=False, register_replica=False),
    count.add_outputs(tally, register_replica=False),
)

workflow.add_replica_catalog(replicas)
workflow.add_transformation_catalog(TransformationCatalog().add_transformations(sort, uniq))
workflow.write("workflow.yml")
