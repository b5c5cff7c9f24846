"""An audit's folder: claiming it, and knowing whether what is in it may be carried on with."""

import hashlib
import inspect
import json
import shutil
from dataclasses import asdict
from pathlib import Path

from steadysight import __version__
from steadysight.attacks.victims import Function
from steadysight.audit.frames import frames_of
from steadysight.audit.plan import FORMAT_VERSION, Plan
from steadysight.deploy import shipped
from steadysight.scene.errors import InputError
from steadysight.scene.files import read_json, write_json

_OURS = ("work", "designs", "pictures", "kitti", "audit.json", "report.html")


def claim(plan: Plan, folder: Path) -> None:
    path = folder / "plan.json"
    wanted = {
        "format_version": FORMAT_VERSION,
        "plan": asdict(plan),
        "fingerprint": _fingerprint(plan),
    }
    if not path.exists():
        if taken := [name for name in _OURS if (folder / name).exists()]:
            raise InputError(
                f"{folder / taken[0]}: this would be overwritten; choose another --out"
            )
        write_json(path, wanted)
    elif read_json(path) != json.loads(json.dumps(wanted)):
        saved_plan(folder)
        if any((folder / "work" / name).exists() for name in ("designs", "trials", "conditions")):
            raise InputError(
                f"{folder} holds an audit with other settings, weights or frames; "
                "choose another --out"
            )
        # That one failed before it had any result, so the corrected command may take its place.
        shutil.rmtree(folder / "work", ignore_errors=True)
        write_json(path, wanted)
    elif (
        plan.detector
        and (folder / "audit.json").exists()
        and not read_json(folder / "audit.json")["errors"]
    ):
        # A function's weights cannot be fingerprinted, so a finished audit of one is never reused.
        for name in ("work", "designs", "pictures"):
            shutil.rmtree(folder / name, ignore_errors=True)
        (folder / "audit.json").unlink()


def saved_plan(folder: Path) -> Plan:
    saved = read_json(folder / "plan.json")
    if (
        not isinstance(saved, dict)
        or saved.get("format_version") != FORMAT_VERSION
        or "plan" not in saved
    ):
        raise InputError(f"{folder}: not an audit of format {FORMAT_VERSION}")
    return Plan.from_dict(saved["plan"])


def _fingerprint(plan: Plan) -> str:
    digest = hashlib.sha256(__version__.encode())
    files = [plan.model or plan.checkpoint or shipped.CHECKPOINT, *plan.surrogates]
    if plan.detector and (module := inspect.getmodule(Function.named(plan.detector).detect)):
        files += [module.__file__] if getattr(module, "__file__", None) else []  # type: ignore[list-item]
    for file in files:
        digest.update(Path(file).read_bytes())
    frames = frames_of(plan)
    digest.update(json.dumps([sample.name for sample in frames.judged + frames.fit]).encode())
    return digest.hexdigest()
