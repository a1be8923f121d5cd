import copy
import io
import random
from pathlib import Path

import pytest
import torch
from torch import nn

import ringfuse.torch as hvd
from ringfuse.torch.elastic import _base, _commit_file, _run
from ringfuse.torch.elastic import sampler as sampler_module
from ringfuse.torch.elastic._commit_file import CommitFile


def train_a_step(state):
    state.optimizer.zero_grad()
    state.model(torch.ones(2)).sum().backward()
    state.optimizer.step()
    state.scheduler.step()
    state.batch += 1


def new_state(seed):
    torch.manual_seed(seed)
    model = nn.Linear(2, 1)
    optimizer = torch.optim.Adam(model.parameters(), 1 + seed)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    return hvd.elastic.TorchState(model, optimizer, scheduler=scheduler, batch=seed)


def values_of(state):
    moments = state.optimizer.state_dict()["state"]
    rate = state.optimizer.param_groups[0]["lr"]
    return copy.deepcopy([state.model.state_dict(), moments, rate, state.scheduler.last_epoch, state.batch])


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_sync_gives_rank_0s_state_and_restore_goes_back_each_time():
    state, root = new_state(hvd.rank()), new_state(0)
    for each in (state, root):
        train_a_step(each)
    state.commit()
    state.sync()
    for _ in range(2):
        assert_same(values_of(state), values_of(root))
        train_a_step(state)
        state.restore()
    assert_same(values_of(state), values_of(root))


def test_the_sampler_gives_each_sample_of_an_epoch_on_any_sequence_of_rank_counts(monkeypatch):
    choose = random.Random(24).randint
    for _ in range(200):
        data, batch, seen = range(choose(1, 60)), choose(1, 4), []
        stored = {"epoch": choose(0, 9), "processed_num": 0}
        while stored["processed_num"] < len(data):
            ranks, batches, shares = choose(1, 9), choose(1, 3), []
            for rank in range(ranks):
                monkeypatch.setattr(sampler_module, "rank", lambda rank=rank: rank)
                monkeypatch.setattr(sampler_module, "size", lambda ranks=ranks: ranks)
                sampler = hvd.elastic.ElasticSampler(data)
                sampler.load_state_dict(stored)
                shares.append(list(sampler))
                assert len(shares[-1]) == len(sampler) == len(shares[0])
                for index in range(batches):
                    sampler.record_batch(index, batch)
            seen += [sample for turn in list(zip(*shares))[: batches * batch] for sample in turn]
            stored = sampler.state_dict()
        assert sorted(seen[: len(data)]) == list(data) and len(seen) < len(data) + ranks


def test_a_commit_of_format_version_1_opens(tmp_path):
    """It is that of new_state(0) after two steps."""
    file = CommitFile(hvd.broadcast_object(str(tmp_path)))
    file.path = Path(__file__).with_name("version-1.ringfuse-commit")
    state, expected = new_state(5), new_state(0)
    state._take(file.read())
    state.restore()
    for _ in range(2):
        train_a_step(expected)
    torch.testing.assert_close(values_of(state), values_of(expected))


def test_a_commit_that_is_damaged_or_another_scripts_is_named(tmp_path, monkeypatch):
    file = CommitFile(hvd.broadcast_object(str(tmp_path)))
    file.path = tmp_path / "state"
    file.write(new_state(0)._contents(), is_last=True)
    with pytest.raises(ValueError, match=r"the state has \['epoch'\]"):
        hvd.elastic.ObjectState(epoch=0)._take(file.read())
    file.path.write_bytes(file.path.read_bytes()[:100])
    with pytest.raises(ValueError, match="remove it"):
        file.read()
    monkeypatch.setenv("RINGFUSE_LAST_CHECKPOINT", "3")
    with pytest.raises(ValueError, match="all hosts share"):
        CommitFile(str(tmp_path / "elsewhere"))


def test_a_full_disk_keeps_the_commit_before(tmp_path, monkeypatch, capsys):
    file = CommitFile(hvd.broadcast_object(str(tmp_path)))
    file.path = tmp_path / "state"
    file.write({"weights": torch.ones(9999)}, is_last=False)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda *_: io.BufferedWriter(io.FileIO("/dev/full", "w")))
        for _ in range(2):
            file.write({"weights": torch.zeros(9999)}, is_last=False)
        with pytest.raises(OSError, match="No space"):
            file.write({}, is_last=True)
    assert capsys.readouterr().err.count("No space left") == 1
    assert file.read()["weights"].all()


def test_committing_the_loaded_batch_again_is_no_progress(tmp_path, monkeypatch):
    monkeypatch.setenv("RINGFUSE_COMMIT_DIR", hvd.broadcast_object(str(tmp_path)))
    monkeypatch.setattr(_run, "should_stop", bool)  # It would set this process's signal handlers.
    monkeypatch.setattr(_base, "should_stop", bool)

    @hvd.elastic.run
    def train(state, end):
        for batch in range(state.batch, end):
            state.batch = batch
            state.commit()
        return torch.load(state._file.path, weights_only=False)["commit"] if hvd.rank() == 0 else None

    counts = []
    for end in (3, 3, 5):
        monkeypatch.setattr(_commit_file, "_state_numbers", iter([0]))
        counts.append(hvd.broadcast_object(train(hvd.elastic.ObjectState(batch=0), end)))
    assert [count - counts[0] for count in counts] == [0, 0, 2]
