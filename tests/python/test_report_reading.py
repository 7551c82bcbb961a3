"""A run's files, as gradwire wrote them or as a spreadsheet saved them again."""

import pytest
from reports import stage_run, write_events, write_metrics

from gradwire.run import Run


@pytest.mark.parametrize(
    "content",
    [
        b"step,examples,train_loss\n1,6000,0.5\n2,12000,1.125\n",
        b"\xef\xbb\xbfMy run\r\n\r\nstep,examples,train_loss\r\n1,6000,0.5\r\n2,12000,1.125",
        b'step,examples,train_loss\n2,"12,000",1.125\n1,"6,000",0.5\n',
        b"step;examples;train_loss\n1;6.000;0,5\n2;12.000;1,125\n",
        b"step;examples;train_loss\n1;6000;0.5\n2;12000;1.125\n",
        b"step\texamples\ttrain_loss\n1\t6000\t0,5\n2\t12000\t1,125\n",
        "step\texamples\ttrain_loss\n1\t6,000\t0.5\n2\t12,000\t1.125\n".encode("utf-16"),
    ],
)
def test_metrics_saved_by_a_spreadsheet_keep_their_values(tmp_path, content):
    (stage_run(tmp_path / "run") / "metrics.csv").write_bytes(content)
    metrics = Run.load(tmp_path / "run").metrics
    assert (metrics["examples"], metrics["train_loss"]) == ([6000, 12000], [0.5, 1.125])


def test_steps_that_go_back_to_a_checkpoint_keep_their_order(tmp_path):
    run = stage_run(tmp_path / "run")
    write_metrics(run, [10, 20, 30, 25])
    write_events(run, [(20, "recovery", "went back to step 20")])
    assert Run.load(run).metrics["step"] == [10, 20, 30, 25]


def test_a_column_that_a_host_lacks_is_named(tmp_path):
    run = stage_run(tmp_path / "run")
    (run / "resources/node0.csv").write_text("usr,sys,recv,send,epoch\n1,1,1,1,1\n")
    assert Run.load(run).missing == ["node0.csv has no column used."]
