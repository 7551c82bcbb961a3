"""Reading a run's files."""

from reports import stage_run, write_events, write_metrics

from gradwire.run import Run, read_configs


def test_damaged_rows_and_cells_are_counted_and_the_rest_is_read(tmp_path):
    run = stage_run(tmp_path / "run")
    (run / "metrics.csv").write_text("step,train_loss\n1,0.5\nx,1\n2,oops\n3,1,9\n4,0.25\n")
    assert Run(run).metrics["step"] == [1, 2, 4]
    assert "2 rows of metrics.csv could not be read." in Run(run).missing
    assert "1 cell of metrics.csv could not be read." in Run(run).missing


def test_one_call_reads_many_configs_and_a_damaged_one_spoils_no_other(tmp_path, monkeypatch):
    runs = [Run(stage_run(tmp_path / name)) for name in "abc"]
    (tmp_path / "a/config.pbtxt").write_text('data: "caf\\303\\251 \\"1\\"" lr: 1e-05 flip: true')
    (tmp_path / "b/config.pbtxt").write_text('model: "log')
    read_configs(runs)
    monkeypatch.setenv("GRADWIRE_PROGRAM", str(tmp_path / "absent"))
    assert runs[0].config == {"data": 'caf\xe9 "1"', "lr": "1e-05", "flip": "true"}
    assert runs[1].config == {}
    assert runs[1].missing[0].startswith("config.pbtxt cannot be read: ")
    assert (runs[2].config["mode"], runs[2].missing) == ("sync", [])


def test_steps_that_go_back_to_a_checkpoint_keep_their_order(tmp_path):
    run = stage_run(tmp_path / "run")
    write_metrics(run, [10, 20, 30, 25])
    write_events(run, [(20, "recovery", "went back to step 20")])
    assert Run(run).metrics["step"] == [10, 20, 30, 25]


def test_a_column_that_a_host_lacks_is_named(tmp_path):
    run = stage_run(tmp_path / "run")
    (run / "resources/node0.csv").write_text("usr,sys,recv,send,epoch\n1,1,1,1,1\n")
    assert Run(run).missing == ["node0.csv has no column used."]
