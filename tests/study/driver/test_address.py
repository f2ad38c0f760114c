import socket

import pytest

import jttm


@pytest.mark.parametrize(
    ("address", "cause"),
    [("ray://127.0.0.1:10001", "ray job submit"), ("head", "HOST:PORT"), ("127.0.0.1:{port}", "no Ray head answers")],
)
def test_a_bad_ray_address_is_refused_before_anything_is_written(toy, tmp_path, monkeypatch, address, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address.format(port=closed.getsockname()[1]))
        with pytest.raises(jttm.InputError, match=cause):
            jttm.run(toy, tmp_path / "out")
    assert not (tmp_path / "out").exists()
