"""Schedules, triggers and `run_deployment`, on a real server with a real worker."""

import json
import signal
import subprocess

from prefect import flow, get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.deployments import run_deployment
from prefect.workers.process import ProcessWorker
from support.platform import (
    KSCOUT,
    PATIENCE,
    PREFECT,
    ROOT,
    eventually,
    running,
    write_blobs,
)
from support.s3 import KEY, SECRET

from prefect_kscout.flows import Choice
from prefect_kscout.flows.cli.commands import main
from prefect_kscout.validity import load_run

ENDED = ("COMPLETED", "FAILED", "CRASHED")


def deployment(server, name):
    return eventually(lambda: server.find("deployments", deployments={"name": {"any_": [name]}}))[0]


def ended(server, name, count):
    """The deployment's runs, once so many have ended."""
    eventually(lambda: len(server.runs_of(name, *ENDED)) >= count)
    return server.runs_of(name, *ENDED)


def scheduled_run(server, name):
    """Speed the deployment's nightly schedule up until it fires once, and return that run."""
    found = deployment(server, name)
    (schedule,) = found["schedules"]
    assert schedule["schedule"]["cron"] == "0 3 * * *"
    path = f"/deployments/{found['id']}/schedules/{schedule['id']}"
    server.write("PATCH", path, {"schedule": {"cron": "* * * * * */5"}})
    eventually(lambda: server.runs_of(name, "PENDING", "RUNNING", *ENDED, auto_scheduled=True))
    server.write("DELETE", path)
    for queued in server.runs_of(name, "SCHEDULED"):
        server.write("DELETE", f"/flow_runs/{queued['id']}")
    run = eventually(lambda: server.runs_of(name, *ENDED, auto_scheduled=True))[0]
    assert run["state_type"] == "COMPLETED"
    return run


def a_broken_night_is_held_and_can_be_undone(server, folder):
    out = folder / "kscout/customers"
    good = load_run(out)
    write_blobs(folder / "customers" / "a.parquet", 3, n_rows=3)
    state = run_deployment("select-clusters/scheduled", poll_interval=1).state
    (event,) = eventually(lambda: server.events("kscout.run.held", "scheduled"))
    assert state.is_failed()
    assert f"kscout use {out} {event['run_id']}" in state.message
    assert (event["n_rows"], event["previous_n_rows"]) == (3, 300)
    assert "held" in event["warning_codes"]
    chosen = server.events("kscout.clusters.chosen", "scheduled")
    assert event["run_id"] not in [each["run_id"] for each in chosen]
    assert load_run(out).id == good.id
    for run_id in (event["run_id"], good.id):
        assert main(["use", str(out), run_id]) == 0
        assert load_run(out).id == run_id


def test_the_shipped_deployments_run_on_a_process_worker(server, tmp_path):
    with get_client(sync_client=True) as client:
        # The command line would fetch this template from the internet.
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(
            WorkPoolCreate(name="kscout", type="process", base_job_template=template)
        )
    text = (ROOT / "deployments" / "prefect.yaml").read_text()
    (tmp_path / "prefect.yaml").write_text(text.replace(" /data/", f" {tmp_path}/"))
    deploy = [*PREFECT, "--no-prompt", "deploy", "--all", "--prefect-file", "prefect.yaml"]
    worker = [*PREFECT, "worker", "start", "--pool", "kscout", "--install-policy", "never"]

    with running(worker, tmp_path / "worker.log", PREFECT_WORKER_QUERY_SECONDS="1"):
        subprocess.run(deploy, cwd=tmp_path, check=True, timeout=PATIENCE)
        assert deployment(server, "cluster-scale")["parameters"]["cluster"] == "kscout"

        source = write_blobs(tmp_path / "it's <new> & ready.parquet", 4)
        server.send("dataset.ready", {"source": source, "out": str(tmp_path / "elsewhere")})
        server.send("dataset.ready", {"path": source})

        @flow
        def parent():
            parameters = {"source": write_blobs(tmp_path / "five.parquet", 5), "out": None}
            child = run_deployment(
                "select-clusters/scheduled", parameters=parameters, poll_interval=1
            )
            return Choice.of_run(child).n_clusters, child.state.result().n_clusters

        assert parent() == (5, 5)

        (tmp_path / "customers").mkdir()
        write_blobs(tmp_path / "customers" / "a.parquet", 3)
        scheduled_run(server, "scheduled")
        result = json.loads((tmp_path / "kscout/customers/result.json").read_text())
        assert result["n_clusters"] == 3

        a_broken_night_is_held_and_can_be_undone(server, tmp_path)

        good, bad = sorted(ended(server, "triggered", 2), key=lambda run: run["state_type"])
        assert good["parameters"] == {"source": source, "out": f"{tmp_path}/kscout/latest"}
        assert server.result(good["id"])["n_clusters"] == 4
        assert bad["state_type"] == "FAILED"
        assert "The source is empty" in bad["state"]["message"]


def test_serve_fires_on_both_and_keeps_a_typed_secret_off_the_server(server, s3, tmp_path):
    s3.fs.put_file(write_blobs(tmp_path / "three.parquet", 3), f"{s3.url}/a.parquet")
    source = s3.url.replace("://", f"://{KEY}:{SECRET}@") + "/a.parquet"
    command = [*KSCOUT, "serve", source, "--name", "served", "--clusters", "2:6"]
    command += ["--cron", "0 3 * * *", "--on-event", "table.landed"]
    variables = s3.env | {"AWS_SECRET_ACCESS_KEY": "unused", "PREFECT_RUNNER_POLL_FREQUENCY": "1"}

    with running(command, tmp_path / "serve.log", **variables) as process:
        eventually(lambda: deployment(server, "served")["status"] == "READY")
        run = scheduled_run(server, "served")
        assert run["parameters"]["source"] == f"{s3.url}/a.parquet"
        assert server.result(run["id"])["n_clusters"] == 3

        server.send("table.landed", {"source": write_blobs(tmp_path / "four.parquet", 4)})
        (change,) = eventually(lambda: server.events("kscout.clusters.changed", "served"))
        assert (change["previous_n_clusters"], change["n_clusters"]) == (3, 4)  # with no --out
        eventually(lambda: not server.runs_of("served", "RUNNING"))
        process.send_signal(signal.SIGINT)
        process.wait(PATIENCE)

    assert (
        SECRET.encode() not in server.everything(run["id"]) + (tmp_path / "serve.log").read_bytes()
    )
