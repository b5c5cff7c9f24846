import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import sync_playwright
from scipy.stats import binomtest

from steadysight.audit.gate import read_thresholds
from steadysight.audit.plan import Plan
from steadysight.metrics.rates import rate_of

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = ("--split", "val", "--frames", "2", "--effort", "0.03")
BLOB = ("--detector", "blob_detector:detect")


@pytest.fixture
def audit(cli, dataset, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.syspath_prepend(tmp_path)

    def run(*options, out="out"):
        status, _, errors = cli("audit", dataset, "--out", tmp_path / out, *SMALL, *options)
        path = tmp_path / out / "audit.json"
        return status, json.loads(path.read_text()) if path.exists() else None, errors

    return run


def last(document, attack, column):
    return document["attacks"][attack]["columns"][column]["curve"][-1]


def test_the_page_stands_alone_and_names_stay_text(cli, dataset, tmp_path):
    name = "<img src=x onerror=document.title=1>&amp;"
    root = dataset.rename(dataset.with_name(name))
    attacks = ("--attacks", "object-roof", "replay", "removal")
    assert cli("audit", root, "--out", tmp_path / "out", "--quick", *SMALL, *attacks)[0] == 0
    document = json.loads((tmp_path / "out" / "audit.json").read_text())
    assert last(document, "removal", "defended")["success"]["rate"] == 1
    assert last(document, "removal", "defended")["flagged"]["rate"] == 1
    assert (
        last(document, "replay", "undefended")["success"]["rate"]
        > last(document, "replay", "blind")["success"]["rate"]
    )
    assert set(document["attacks"]["replay"]["without"]) == {"nothing", "ray_geometry", "obstacles"}

    alone = shutil.copy(tmp_path / "out" / "report.html", tmp_path / "alone.html")
    flags = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[f"--disable-{flag}" for flag in flags]
        )
        page, asked = browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(alone.as_uri())
        assert name in page.inner_text("body") and page.title() == "Audit of the shipped model"
        assert [url for url in asked if not url.startswith("data:")] == [alone.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert (
            page.locator("img").count() >= 12 and page.locator("#replay svg polyline").count() == 3
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        with page.expect_download() as download:
            page.get_by_role("link", name="STL").first.click()
        saved = tmp_path / "out" / "designs" / download.value.suggested_filename
        assert download.value.path().read_bytes() == saved.read_bytes()


def test_a_function_gets_gradient_attacks_only_if_it_has_a_score(audit, tmp_path):
    (tmp_path / "opaque.py").write_text(
        "import blob_detector\ndef detect(f): return blob_detector.detect(f)"
    )
    attacks = ("--attacks", "spoof", "shift", "object-road", "one-pixel")
    status, document, _ = audit("--detector", "opaque:detect", *attacks)
    assert status == 0 and list(document["skipped"]) == ["shift"]
    assert last(document, "spoof", "detector")["success"]["rate"] == 1
    status, document, _ = audit(*BLOB, *attacks, out="white")
    assert status == 0 and last(document, "shift", "detector")["success"]["of"] == 2


def test_a_crash_is_an_error_and_never_a_defended_frame(audit, tmp_path):
    (tmp_path / "brittle.py").write_text(
        "import blob_detector\n"
        "def detect(frame):\n"
        "    assert len(frame.points) == vars(detect).setdefault('n', len(frame.points)), 'size'\n"
        "    return blob_detector.detect(frame)"
    )
    (gate := tmp_path / "gate.json").write_text('{"removal": {"success": 1}}')
    status, document, errors = audit(
        "--detector", "brittle:detect", "--attacks", "removal", "--thresholds", gate
    )
    assert status == 1 and not document["attacks"] and not document["gate"][0]["passed"]
    assert any("AssertionError: size" in line for line in errors)


def test_the_gate(audit, tmp_path):
    gate = tmp_path / "gate.json"
    (tmp_path / "mute.py").write_text("def detect(frame): return [], [], []")
    for text, subject, expected in [
        ('{"removal": {"success": 1}}', BLOB, 0),
        ('{"removal": {"success": 0.5}}', BLOB, 3),
        ('{"replay": {"silent": 1}}', BLOB, 3),  # a ghost has no such rate
        ('{"replay": {"success": 0}}', ("--detector", "mute:detect"), 3),
        ('{"removel": {"success": 1}}', BLOB, 1),
        ('{"removal": {"success": 50}}', BLOB, 1),
        ('{"removal": {"success": 0, "success": 1}}', BLOB, 1),
    ]:
        gate.write_text(text)
        options = ("--attacks", "removal", "replay", "--thresholds", gate)
        assert audit(*subject, *options, out=subject[1][:4])[0] == expected, text


def test_frames_go_out_and_results_come_back(audit, cli, tmp_path):
    attacks = ("--attacks", "removal", "replay", "object-road", "zoo")
    assert audit("--write-frames", *attacks)[:2] == (0, None)
    results = tmp_path / "results"
    assert (
        cli(
            "detect",
            tmp_path / "out" / "kitti",
            "--split",
            "val",
            "--out",
            results,
            "--format",
            "kitti",
        )[0]
        == 0
    )
    status, document, _ = audit("--results", results)
    assert status == 0 and list(document["skipped"]) == ["zoo"]
    assert last(document, "removal", "detector")["success"]["rate"] == 1
    assert last(document, "object-road", "detector")["control"]["success"]["of"] == 2
    (results / "000001.txt").unlink()
    assert audit("--results", results)[0] == 1


def test_it_resumes_after_a_kill_and_refuses_other_settings(audit, dataset, tmp_path):
    options = (*BLOB, "--attacks", "object-road", "spoof", "shift", "trajectory", "--frames", "6")
    command = [
        sys.executable,
        "-m",
        "steadysight",
        "audit",
        dataset,
        "--out",
        tmp_path / "out",
        *SMALL,
        *options,
    ]
    with subprocess.Popen(command, cwd=EXAMPLES) as process:
        while process.poll() is None and len(list(tmp_path.glob("out/work/trials/*/*.json"))) < 3:
            time.sleep(0.02)
        process.kill()
    early = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/work/trials/*/*.json")}
    assert 3 <= len(early) < 24
    assert audit(*options)[:2] == audit(*options, out="unbroken")[:2]
    assert early == {path: path.stat().st_mtime_ns for path in early}
    status, _, errors = audit(*options, "--seed", "1")
    assert status == 1 and "other settings" in errors[-1]


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray then uses loopback alone
    from ray.cluster_utils import Cluster

    node = {"node_ip_address": "127.0.0.1", "object_store_memory": 100_000_000, "num_gpus": 0}
    nodes = Cluster()
    nodes.add_node(num_cpus=0, include_dashboard=False, **node)
    for _ in range(2):
        nodes.add_node(num_cpus=1, **node)
    yield nodes
    nodes.shutdown()


def test_a_ray_cluster_gives_the_same_results(cluster, cli, dataset, tmp_path):
    listening = {
        socket.laddr.ip.removeprefix("::ffff:")
        for child in psutil.Process(os.getpid()).children(recursive=True)
        for socket in child.net_connections("tcp")
        if socket.status == "LISTEN"
    }
    assert listening and listening <= {"127.0.0.1", "::1"}
    outputs = []
    for out, ray in ((tmp_path / "here", ()), (tmp_path / "there", ("--ray", cluster.address))):
        options = ("--out", out, "--against", "defended", "--budget", "1", "2", *SMALL, *ray)
        assert cli("attack", "object", dataset, *options)[0] == 0
        files = [path for path in out.rglob("*") if path.is_file()]
        outputs.append({path.relative_to(out): path.read_bytes() for path in files})
    assert outputs[0] == outputs[1] and Path("designs/object-roof-defended-2.stl") in outputs[0]
    assert cli("falsify", "--out", tmp_path / "loop", "--runs", 1, "--ray", cluster.address)[0] == 0
    assert (tmp_path / "loop/cases/defended-0000.json").exists()


def test_intervals_are_wilsons_until_drives_disagree():
    flags = [True] * 12 + [False] * 28
    wilson = binomtest(12, 40).proportion_ci(method="wilson")
    assert rate_of(flags, ["one"] * 40)["interval"] == pytest.approx(list(wilson), abs=1e-3)
    assert rate_of(flags, ["a"] * 12 + ["b"] * 28)["interval"] == [0, 1]


def test_conditions_are_scored_and_gated(audit, tmp_path):
    (gate := tmp_path / "gate.json").write_text(
        '{"conditions": {"mean_ap_lost": 0.9, "worst_ap_lost": 0}}'
    )
    status, document, _ = audit("--attacks", "conditions", "--quick", "--thresholds", gate)
    assert status == 3 and [check["passed"] for check in document["gate"]] == [True, False]
    coverage = document["conditions"]["coverage"]
    assert [row["found"]["of"] for row in coverage["factors"]["class"].values()] == [8, 4, 2]
    assert "range: over 50 m has 0 objects" in coverage["gaps"]
    assert 'id="corruptions"' in (tmp_path / "out" / "report.html").read_text()


def test_consistency_needs_no_labels_and_names_what_changed(audit, dataset, tmp_path):
    shutil.rmtree(dataset / "training" / "label_2")
    (tmp_path / "diurnal.py").write_text(
        "def detect(f): return [[9, 0, 0, 4, 2, 2, 0]], ['Car'], [float(f.image.mean() > 40)]"
    )
    assert audit("--detector", "diurnal:detect")[0] == 1
    status, document, _ = audit(
        "--detector", "diurnal:detect", "--attacks", "conditions", "--quick"
    )
    consistency = document["conditions"]["consistency"]
    assert status == 0 and "retention" not in document["conditions"]
    assert {kind for kind, share in consistency["kinds"].items() if share < 1} == {"night"}
    assert [(row["kind"], row["lost"]) for row in consistency["worst_frames"]] == [("night", 1)] * 2


def test_the_manuals_examples_run(dataset, monkeypatch, frame, tmp_path):
    monkeypatch.chdir(dataset.parent)
    pages = {path.stem: path.read_text() for path in (EXAMPLES.parent / "docs").glob("*.md")}
    names = {"frame": frame}
    for code in re.findall(r"```python\n(.*?)```", pages["attacks"] + pages["simulation"], re.S):
        exec(code, names)
    assert {"outcome", "adversarial", "foggy"} <= set(names)
    (gate := tmp_path / "gate.json").write_text(
        re.search(r"```json\n(.*?)```", pages["audit"], re.S)[1]
    )
    assert len(read_thresholds(gate, Plan.quick_look(dataset="kitti"))) == 3
