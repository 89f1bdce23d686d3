import shutil

from tests.support.path import without_scheduler_commands


def test_a_scheduler_on_this_machine_is_hidden_and_its_neighbours_are_not(tmp_path):
    (installed := tmp_path / "bin").mkdir()
    for name in "scontrol", "pbsnodes", "qmod", "condor_reconfig", "badmin", "llctl", "sh":
        (installed / name).touch(0o755)
    path = without_scheduler_commands(str(installed), tmp_path)
    found = [file.name for file in installed.iterdir() if shutil.which(file.name, path=path)]
    assert found == ["sh"]


def test_ordinary_tests_run_with_that_path():
    assert shutil.which("sh")
    assert not any(map(shutil.which, ["scontrol", "qmod", "condor_reconfig"]))
