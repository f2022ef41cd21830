"""A card that torch counts and cannot use, as with an old card or driver."""

import os

import numpy as np
import pandas as pd
import pytest
import torch

from imputo.errors import SetupError
from imputo.numerics.devices import device_for_filling, device_for_training, select_device
from tests.service import serving, start

# With no card visible, starting CUDA really fails, in any build of torch.
UNUSABLE_CARD = """
import torch
torch.cuda.device_count = lambda: 1
"""


@pytest.fixture(autouse=True)
def fresh_choice():
    select_device.cache_clear()
    yield
    select_device.cache_clear()


@pytest.fixture
def old_card(monkeypatch):
    """Memory can be had on it, and only a kernel fails."""

    class Ones:
        def __matmul__(self, _):
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for it.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: Ones())


@pytest.fixture
def with_unusable_card(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(UNUSABLE_CARD)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": ""}


def test_auto_takes_the_cpu_and_says_why_once(old_card, caplog):
    assert select_device("auto").type == device_for_training("auto", 10**9, is_network=True).type == "cpu"
    [line] = caplog.messages
    assert "no kernel image" in line and "\n" not in line


def test_auto_is_silent_without_a_card(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert (select_device("auto").type, caplog.messages) == ("cpu", [])


@pytest.mark.parametrize(("wanted", "cause"), [("cuda", "no kernel image"), ("cuda:1", "sees 1 GPUs")])
def test_a_named_gpu_that_does_not_work_is_refused(old_card, wanted, cause):
    with pytest.raises(SetupError, match=cause):
        select_device(wanted)


def test_a_card_that_runs_a_kernel_is_taken(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", lambda *size, device: torch.zeros(*size))
    assert [str(select_device(wanted)) for wanted in ("auto", "cuda", "cuda:1")] == ["cuda:0", "cuda:0", "cuda:1"]


def test_auto_takes_a_card_only_to_train_a_network_on_a_large_table(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda *size, device: torch.zeros(*size))
    work = [(10**6, True), (10**6, False), (100, True)]
    assert [device_for_training("auto", *own).type for own in work] == ["cuda", "cpu", "cpu"]
    assert [device_for_training("cuda", *own).type for own in work] == ["cuda"] * 3
    assert [device_for_filling(wanted).type for wanted in ("auto", "cuda")] == ["cpu", "cuda"]


@pytest.mark.slow
def test_under_auto_a_networks_job_falls_back(tmp_path, with_unusable_card):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 4)), columns=list("abcd"))
    with serving(tmp_path, **with_unusable_card) as server:
        dataset = server.post("/datasets", content=table.to_csv(index=False)).json()["id"]
        job = server.finished(dataset=dataset, method="ae", options={"epochs": 1})
        assert server.get("/health").json()["device"] == server.get(f"/models/{job['model']}").json()["device"] == "cpu"
        assert server.log().count("Imputo uses the CPU, since") == 1


@pytest.mark.slow
@pytest.mark.parametrize("command", [("serve", "--no-worker", "--port", "0"), ("worker",)])
def test_under_cuda_neither_starts(tmp_path, with_unusable_card, command):
    assert start(tmp_path, *command, device="cuda", **with_unusable_card).wait(120) == 1
    log = (tmp_path / "log").read_text()
    assert "cannot run a kernel on cuda:0" in log and "Traceback" not in log
