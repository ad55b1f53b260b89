import pytest
from typer.testing import CliRunner

from fusedlab.cli import app


@pytest.fixture
def fusedlab(tmp_path_factory, monkeypatch):
    """Runs the command. Signatures go to a Jupyter folder of the test's own."""
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path_factory.mktemp("jupyter")))
    return lambda *words, **options: CliRunner().invoke(app, [str(word) for word in words], **options)
