"""The program's help: complete, and quick because it loads no heavy library."""

import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

import pytest
from hands import usual

from sonosweep import write_sweep
from sonosweep.cli.main import COMMANDS, main

HEAVY = {"numpy", "scipy", "numba", "cv2", "SimpleITK", "pydicom", "PIL", "h5py", "matplotlib"}


def loaded_by(*requests):
    program = (
        "import sys; from sonosweep.cli.main import main\n"
        f"for words in {requests!r}: assert main(words) == 0\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    return set(done.stderr.decode().split())


def test_no_help_loads_a_heavy_library():
    assert not HEAVY & loaded_by(["--version"], *([name, "--help"] for name in COMMANDS))


def test_the_list_of_commands_loads_none_of_them():
    assert not (HEAVY | {f"sonosweep.cli.commands.{name}" for name in COMMANDS}) & loaded_by(
        ["--help"]
    )


def test_the_list_describes_every_command(capsys):
    main(["--help"])

    listed = capsys.readouterr().out
    assert all(summary in listed for summary in COMMANDS.values())


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_own_help_is_its_docstring(name, capsys):
    main([name, "--help"])

    first_line = getattr(
        import_module(f"sonosweep.cli.commands.{name}"), name
    ).__doc__.splitlines()[0]
    assert first_line in " ".join(capsys.readouterr().out.split())


def test_the_version_is_the_installed_one(capsys):
    main(["--version"])

    assert capsys.readouterr().out.strip() == version("sonosweep")


def test_a_usual_job_loads_only_the_libraries_that_it_uses(tmp_path):
    scan, clip = usual(0), str(tmp_path / "clip.nrrd")
    write_sweep(scan.sweep[:30], clip)

    assert not {"scipy", "numba"} & loaded_by(["info", clip])
    job = ["reconstruct", clip, "--length", "4", "-o", str(tmp_path / "out")]
    assert not {"matplotlib", "SimpleITK", "scipy.signal", "scipy.stats"} & loaded_by(job)
