import gc
import os
import shutil

import pytest
import yaml

from ferrule.cli import app
from tests.support.builders import flattened


@pytest.fixture
def command(capsys, tmp_path):
    """Runs a command, and returns its exit status and all that it printed.

    An argument that is a list of objects is saved, and stands for its file.
    """

    def saved(number, argument):
        if isinstance(argument, str):
            return argument
        path = tmp_path / f"{number}.yaml"
        path.write_text(yaml.dump_all(flattened(argument), Dumper=yaml.CSafeDumper))
        return str(path)

    def run(*arguments):
        try:
            status = app([saved(*each) for each in enumerate(arguments)], exit_on_error=False)
        except SystemExit as error:
            status = error.code
        return status, "".join(capsys.readouterr())

    yield run
    gc.unfreeze()  # a workspace expects to last as long as its process


@pytest.fixture(scope="session")
def program():
    """Finds a program that `make test-tools` installs."""

    def find(name):
        if not (found := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed.")
        return found

    return find
