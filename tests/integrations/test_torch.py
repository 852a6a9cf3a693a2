"""Our metrics behave as TorchMetrics' own do, alone, in collections and in Lightning."""

import copy
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import runscore as rs
from tests.pages import run_page

torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")


def tensors(*shape, seed=0):
    return torch.rand(2, *shape, generator=torch.Generator().manual_seed(seed)) + 1


def test_each_step_agrees_with_the_librarys_own_metric():
    ours, theirs = rs.to_torchmetrics(rs.MAPE()), torchmetrics.MeanAbsolutePercentageError()
    assert isinstance(ours, torchmetrics.Metric)
    for epoch in range(2):
        for size in 3, 50, 1:
            preds, target = tensors(size, 7, 2, seed=epoch)
            preds.requires_grad_()
            assert ours(preds, target).item() == pytest.approx(theirs(preds, target).item(), 1e-5)
            assert ours.compute().item() == pytest.approx(theirs.compute().item(), 1e-5)
        ours.reset()
        theirs.reset()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int16"])
def test_masks_and_weights(dtype):
    preds, target = (10 * tensors(6, 6)).to(getattr(torch, dtype))
    mask, w = target > 14, torch.arange(1.0, 7)[:, None]
    expected = rs.MAE()(target[mask], preds[mask], w=w.expand(6, 6)[mask])
    padded = torch.where(mask, target.double(), torch.nan)
    found = rs.to_torchmetrics(rs.MAE())(preds, padded, mask=mask, w=w)
    assert found.item() == pytest.approx(expected, rel=1e-14)


def test_outputs_are_on_the_last_axis():
    preds, target = tensors(4, 5, 3)
    mask, metric = target[..., 0] > 1.3, rs.to_torchmetrics(rs.PerOutput(rs.MAE()))
    expected = (preds - target)[mask].abs().mean(0)
    np.testing.assert_allclose(metric(preds, target, mask=mask), expected, 1e-6)
    with pytest.raises(ValueError, match="one value for all the outputs"):
        metric(preds, target, mask=target > 1.3)


def test_a_refused_batch_changes_nothing():
    metric, (preds, target) = rs.to_torchmetrics(rs.MAE()), tensors(4, 4)
    before = metric(preds, target)
    for arguments, named, message in [
        ((preds[:, :1], target), {}, "has the shape"),
        ((preds, target), {"mask": target[0] > 0}, "has the shape"),
        ((preds, target / 0), {}, "finite"),
        ((preds, target), {"weights": target}, "takes no weights"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            metric(*arguments, **named)
    assert metric.compute() == before


def test_a_collection_keeps_its_members_apart():
    template = rs.MAE()
    members = [template, rs.Suite(rs.R2(), rs.MBE()), rs.WithInterval(rs.MSE())]
    train = torchmetrics.MetricCollection(
        [*map(rs.to_torchmetrics, members), torchmetrics.MeanAbsoluteError()]
    )
    held, (preds, target) = train.clone(prefix="held_"), tensors(200)
    for part in slice(50), slice(50, None):
        train.update(preds[part], target[part])
    held.update(target, target)
    found = {name: value.item() for name, value in train.compute().items()}
    assert found["MAE"] == pytest.approx(found["MeanAbsoluteError"], 1e-6)
    assert found["r2"] == pytest.approx(rs.R2()(target, preds), 1e-13)
    assert found["mse.low"] < found["mse"] < found["mse.high"]
    assert (held.compute()["held_MAE"], template.count) == (0, 0)
    assert [train[name].higher_is_better for name in ("MAE", "Suite")] == [False, None]


def test_checkpoints_and_copies(tmp_path):
    def model(metric):
        return torch.nn.ModuleDict({"score": rs.to_torchmetrics(metric)})

    saved, loaded = model(rs.MedianAE()), model(rs.MedianAE())
    value = saved["score"](*tensors(99))
    assert not saved.state_dict()
    saved["score"].persistent(True)
    torch.save(saved.half().state_dict(), tmp_path / "model.pt")
    loaded.load_state_dict(torch.load(tmp_path / "model.pt"))
    for twin in loaded, copy.deepcopy(saved), pickle.loads(pickle.dumps(saved)):
        assert twin["score"].compute() == value
        twin["score"].merge_state(saved["score"])
        assert (twin["score"].accumulator.count, saved["score"].accumulator.count) == (198, 99)
    with pytest.raises(ValueError, match="cannot merge"):
        model(rs.MAE()).load_state_dict(torch.load(tmp_path / "model.pt"))


def test_syncing_is_undone():
    twice = {"distributed_available_fn": lambda: True, "dist_sync_fn": lambda x, group: [x, x]}
    metric = rs.to_torchmetrics(rs.Count(), dist_sync_on_step=True, **twice)
    assert (metric(*tensors(5)), metric.compute(), metric.accumulator.count) == (10, 10, 5)
    window = rs.to_torchmetrics(rs.Rolling(rs.MAE(), 3), **twice)
    window.update(*tensors(5))
    with pytest.raises(ValueError, match="have no order"):
        window.compute()


@pytest.mark.filterwarnings("ignore")  # Lightning's advice on workers
def test_the_manuals_model(tmp_path, monkeypatch):
    pytest.importorskip("lightning")
    monkeypatch.chdir(tmp_path)
    page = run_page("docs/training.md", python=True)
    model, features = page["model"], page["features"]
    expected = rs.Suite(rs.R2(), rs.MAE(), rs.MedianAE())(features.sum(1), model.layer(features))
    assert page["logged"] == pytest.approx(expected, rel=1e-5)
    model.r2.persistent(True)
    page["on_save_checkpoint"](model, checkpoint := {"state_dict": {}})
    assert list(checkpoint["state_dict"]) == ["r2.state"]


def test_lightning_on_two_processes(tmp_path):
    pytest.importorskip("lightning")
    from tests.integrations import lightning_run

    local = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, lightning_run.__file__, tmp_path]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | local, timeout=200)
    preds, target = torch.cat(lightning_run.batches(0) + lightning_run.batches(1), 1).flatten(1)
    expected = rs.Suite(R2=rs.R2(), MBE=rs.MBE())(target[target > -1], preds[target > -1])
    expected |= {"rmse": rs.RMSE()(target, preds), "left": 0}
    expected |= {"synced": 11, "own": 11, "first": 1, "early": 5, "early, updated": 7}
    for rank in 0, 1:
        logged = json.loads((tmp_path / f"{rank}.json").read_text())
        assert logged == pytest.approx(expected, rel=1e-12)
