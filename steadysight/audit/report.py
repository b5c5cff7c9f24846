"""An audit as one page that needs no other file, and as a table for the terminal."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2

from steadysight.metrics.rates import Rate
from steadysight.scene.files import write_atomically

_TYPES = {".jpg": "image/jpeg", ".png": "image/png", ".gif": "image/gif"}
_COLUMNS = {
    "undefended": ("Undefended", "#c2410c"),
    "blind": ("Defended, blind attack", "#64748b"),
    "defended": ("Defended, worst attack", "#1d4ed8"),
    "detector": ("Detector", "#1d4ed8"),
}


def write_page(folder: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("steadysight.audit", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "percent": _percent}
    write_atomically(folder / "report.html", environment.get_template(template).render(**values))


def write_report(folder: Path, document: dict[str, Any]) -> None:
    used = {name for attack in document["attacks"].values() for name in attack["columns"]}
    write_page(
        folder,
        "report.html",
        **document,
        columns={name: style for name, style in _COLUMNS.items() if name in used},
        pictures={
            name: _pictures(folder, name, document["subject"]) for name in document["attacks"]
        },
        designs={name: _designs(folder, name) for name in document["attacks"]},
    )


def _embedded(path: Path) -> str:
    kind = _TYPES.get(path.suffix, "application/octet-stream")
    return f"data:{kind};base64,{b64encode(path.read_bytes()).decode()}"


def _percent(share: float | None) -> str:
    return "not measured" if share is None else f"{share:.0%}"


def _pictures(folder: Path, attack: str, subject: str) -> list[tuple[str, Path, Path]]:
    """Every subject's pictures of the first trial that was pictured on the main one."""
    first = min((folder / "pictures").glob(f"{attack}-[0-9]*-{subject}-after.jpg"), default=None)
    trial = "" if first is None else first.name.removesuffix(f"-{subject}-after.jpg")
    stem = folder / "pictures" / trial
    pairs = [
        (name, Path(f"{stem}-{name}-before.jpg"), Path(f"{stem}-{name}-after.jpg"))
        for name in _COLUMNS
    ]
    return [(name, before, after) for name, before, after in pairs if after.exists()]


def _designs(folder: Path, attack: str) -> list[tuple[Path, list[Path]]]:
    pictures = [
        p for name in _COLUMNS for p in sorted((folder / "designs").glob(f"{attack}-{name}-*.png"))
    ]
    return [
        (p, [mesh for s in (".ply", ".stl") if (mesh := p.with_suffix(s)).exists()])
        for p in pictures
    ]


def format_table(document: dict[str, Any]) -> str:
    def cell(rate: Rate | None) -> str:
        return f"{rate['count']}/{rate['of']} {rate['rate']:4.0%}" if rate and rate["of"] else "-"

    header = f"{'attack':20}{'against':12}{'budget':>7}{'success':>14}"
    header += f"{'nothing there':>15}{'under IoU 0.7':>15}{'control':>14}"
    lines = [header] * bool(document["attacks"])
    for name, attack in document["attacks"].items():
        for subject in (subject for subject in _COLUMNS if subject in attack["columns"]):
            column = attack["columns"][subject]
            row = column["curve"][-1]
            ap = column.get("ap")
            lines.append(
                f"{name:20}{subject:12}{row['budget']:7g}{cell(row['success']):>14}"
                f"{cell(row.get('silent')):>15}{cell(row.get('missed')):>15}"
                f"{cell(row.get('control', {}).get('success')):>14}"
                + (f"  {ap['metric']} {ap['clean']:.1f} to {ap['attacked'][-1]:.1f}" if ap else "")
            )
    conditions = document["conditions"] or {}
    for kind, share in conditions.get("consistency", {}).get("kinds", {}).items():
        kept = conditions.get("retention", {}).get("kinds", {}).get(kind, {}).get("retained")
        lines.append(
            f"{kind:20}consistency {_percent(share):>4}, Car mean AP retained {_percent(kept):>4}"
        )
    if document["clean_cars"]["of"] and not document["clean_cars"]["count"]:
        lines.append(
            "warning: no labelled car was found on the clean frames, so these rates mean little"
        )
    lines += [f"{name}: not run, as {reason}" for name, reason in document["skipped"].items()]
    lines += [
        f"gate: {check['attack']} {check['measure']} {_percent(check['rate'])}, "
        f"at most {check['limit']:.1%} allowed: {'passed' if check['passed'] else 'FAILED'}"
        for check in document["gate"]
    ]
    return "\n".join(lines)
