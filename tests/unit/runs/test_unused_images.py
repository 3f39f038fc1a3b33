import pytest

from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.scan import read_folder
from kiso_htcondor.runs.project.unused_images import unused_images


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("singularity_image = a.sif", [1]),
        ("Apptainer_Image = a.sif", [1]),
        ("universe = parallel\ncontainer_image = a.sif", [2]),
        ("docker_image = busybox\nuniverse = Java", [1]),
        ("singularity_image = a.sif\narguments = exec $(Singularity_Image)", []),
        ("universe = container\ncontainer_image = a.sif", []),
        ("container_image = a.sif", []),
        ('+SingularityImage = "a.sif"', []),
    ],
)
def test_a_command_whose_image_would_be_ignored_is_refused(tmp_path, text, lines):
    (tmp_path / "job.sub").write_text(f"{text}\nqueue\n")
    job = JobFile(tmp_path / "job.sub", read_folder(tmp_path, ()))
    assert [problem.place.line for problem in unused_images(job)] == lines
