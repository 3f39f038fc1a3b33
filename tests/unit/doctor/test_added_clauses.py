"""A clause that the user did not write is never blamed on their `requirements`."""

import pytest

from kiso_htcondor.condor.records import Needs, Shape, Span
from kiso_htcondor.doctor.idle_jobs import explain_idle
from kiso_htcondor.doctor.offers import Match, Offer
from kiso_htcondor.on_node.job_files import commands
from kiso_htcondor.on_node.matching import added_by

SETTINGS = {"ARCH": "X86_64", "OPSYS": "LINUX", "APPEND_REQUIREMENTS": "Site=!=1 && Licensed"}
DEFAULTS = '(TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX")'
OWN = f"((Teapot && Kettle)) && {DEFAULTS} && (TARGET.fpga >= Requestfpga)"


def explain(match, **needs):
    shape = Shape(Needs(**needs), [Span(1, 0, 0, 1)])
    return explain_idle(shape, match, Offer(sizes=[(1000, 8, 0, 0)]))


@pytest.mark.parametrize(
    ("clause", "requirements", "author"),
    [
        ("Kettle", OWN, ""),
        ("TARGET.fpga >= Requestfpga", OWN, "condor_submit"),
        ("Kettle", f"({OWN}) && TARGET.HasSingularity", ""),
        ("TARGET.fpga >= Requestfpga", f"({OWN}) && TARGET.HasSingularity", "condor_submit"),
        ('TARGET.Arch == "X86_64"', DEFAULTS, "condor_submit"),
        ('TARGET.Arch == "s390"', '(TARGET.Arch == "s390") && (TARGET.OpSys == "LINUX")', ""),
        ("Site =!= 1", f"(Site =!= 1 && Licensed) && {DEFAULTS}", "configuration"),
    ],
)
def test_who_wrote_a_clause(clause, requirements, author):
    assert added_by(clause, requirements, SETTINGS) == author


@pytest.mark.parametrize(
    ("clause", "named"),
    [
        ("TARGET.HasContainer", "`container_image`"),
        ("TARGET.HasSIF", "`apptainer`"),
        ("TARGET.HasSandboxImage", "`apptainer`"),
        ("TARGET.HasDocker", "`docker_image`"),
        ("TARGET.HasDockerURL", "`docker`"),
        ("TARGET.HasSingularity", "`+SingularityImage`"),
        ("StringListMember(My.DockerNetworkType,TARGET.DockerNetworks)", "`docker_network_type`"),
        ("TARGET.HasJava", "`universe = java`"),
        ("TARGET.HasVM =?= true", "`universe = vm`"),
        ('stringListIMember("osdf",TARGET.HasFileTransferPluginMethods)', "a URL"),
        (
            "(TARGET.FileSystemDomain == MY.FileSystemDomain) || (TARGET.HasFileTransfer && "
            'stringListIMember("osdf",TARGET.HasFileTransferPluginMethods))',
            "a URL",
        ),
        ("TARGET.FileSystemDomain == MY.FileSystemDomain", "`should_transfer_files = NO`"),
        ("countMatches(MY.RequireGPUs,TARGET.AvailableGPUs) >= RequestGPUs", "`require_gpus`"),
        ("CUDAVersion <= TARGET.CUDAMaxSupportedVersion", "`cuda_version`"),
        ("TARGET.HasEncryptExecuteDirectory", "`encrypt_execute_directory`"),
        ("TARGET.fpga >= Requestfpga", "`request_fpga`"),
        ("time() < (DeferralTime + DeferralWindow)", "`deferral_time` has passed"),
        ('TARGET.Arch == "X86_64"', "by default its submit node's"),
        ("TARGET.HasWhatALaterReleaseAdds", "HTCondor added"),
    ],
)
def test_an_added_clause_is_traced_to_its_command(clause, named):
    finding = explain(Match(False, unmet=clause, added_by="condor_submit"))
    assert named in str(finding)
    assert "Change `requirements`" not in finding.fix
    assert finding.broken


def test_a_job_whose_time_has_not_come_is_no_fault():
    clause = "(time() + ScheddInterval) >= (DeferralTime - DeferralPrepTime)"
    assert not explain(Match(False, unmet=clause, added_by="condor_submit")).broken


@pytest.mark.parametrize(("machines", "fits"), [(4, True), (5, False)])
def test_a_parallel_job_needs_room_for_all_its_machines(machines, fits):
    finding = explain(Match(True, awake=True, free=True, room=4), machine_count=machines)
    assert finding is None if fits else finding.in_full.endswith("5, against 4")


def test_the_line_that_counts_is_quoted_without_a_urls_secret(tmp_path):
    text = "universe = java\n# universe = vm\nUniverse = local\ninput = s3://k:s@host/a, b\n"
    (tmp_path / "a.sub").write_text(text)
    assert dict(commands(tmp_path, "a.sub")) == {
        "universe": "a.sub:3: Universe = local",
        "input": "a.sub:4: input = s3://..., b",
    }
