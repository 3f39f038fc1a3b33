from tests.unit.load.files import EXECUTE_LINE, SUBMIT_LINE, loaded, pool, problem


def test_entries_of_one_node_must_agree():
    other = "    - {kind: execute, labels: [execute], docker_for_jobs: false}\n"
    conflict = problem(pool(execute="docker_for_jobs: true") + other)
    assert conflict.place.line == EXECUTE_LINE + 1
    assert "`docker_for_jobs: false` conflicts with `docker_for_jobs: true`" in conflict.message


def test_it_is_true_or_false():
    assert problem(pool(execute="docker_for_jobs: alice")).place.line == EXECUTE_LINE


def test_it_has_no_effect_on_a_submit_entry():
    [notice] = loaded(pool(submit="docker_for_jobs: true", manager="docker_for_jobs: no")).notices
    assert (notice.place.line, "no effect" in notice.message) == (SUBMIT_LINE, True)
