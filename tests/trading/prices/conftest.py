import pytest

from batchsim.trading.prices.loading import load_prices


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="sample.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def load(write):
    return lambda content, **options: load_prices(write(content), **options)
