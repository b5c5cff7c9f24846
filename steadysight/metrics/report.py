"""Every detection score of one run, as a dictionary and as a table."""

from collections.abc import Sequence
from typing import Any

from steadysight.metrics.average_precision import kitti_ap, kitti_iou, mean_ap
from steadysight.metrics.matching import DIFFICULTIES, Contest, Corpus
from steadysight.scene.objects import Objects

FORMAT_VERSION = 1
METRICS = ("2d", "2d_iou50", "bev", "3d")


def detection_report(
    labels: Sequence[Objects],
    detections: Sequence[Objects],
    drives: Sequence[str],
    classes: Sequence[str],
) -> dict[str, Any]:
    corpus = Corpus(labels, detections)
    report: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "frames": len(labels),
        "drives": len(set(drives)),
    }
    report |= {key: {name: {} for name in classes} for key in (*METRICS, "objects", "mean_ap")}
    report["ap11"] = {metric: {name: {} for name in classes} for metric in METRICS}
    for name in classes:
        for metric in METRICS:
            kind, min_iou = ("2d", 0.5) if metric == "2d_iou50" else (metric, kitti_iou(name))
            for level in DIFFICULTIES:
                contest = Contest(corpus, name, level, kind, min_iou)
                report[metric][name][level], report["ap11"][metric][name][level] = kitti_ap(contest)
                report["objects"][name][level] = int(contest.required.sum())
        value, interval = mean_ap(corpus, name, drives)
        report["mean_ap"][name] = {"value": value, "interval": interval}
    return report


def format_report(report: dict[str, Any], metrics: Sequence[str] = METRICS) -> str:
    levels = "".join(f"{level:>9}" for level in DIFFICULTIES)
    lines = [
        f"frames: {report['frames']}, drives: {report['drives']}",
        f"{'':12}{'AP at 40 recall points':>27}    {'AP at 11 recall points':>27}",
        f"{'':12}{levels}    {levels}",
    ]
    for name, counts in report["objects"].items():
        lines += [name, f"  {'objects':10}" + "".join(f"{count:9}" for count in counts.values())]
        for metric in metrics:
            columns = [
                "".join(
                    f"{ap[level]:9.2f}" if counts[level] else f"{'-':>9}" for level in DIFFICULTIES
                )
                for ap in (report[metric][name], report["ap11"][metric][name])
            ]
            lines.append(f"  {metric:10}" + "    ".join(columns))
        if "3d" in metrics and counts["moderate"]:
            mean = report["mean_ap"][name]
            interval = (
                " (95%: {:.1f} to {:.1f})".format(*mean["interval"]) if mean["interval"] else ""
            )
            lines.append(f"  {'mean AP':19}{mean['value']:9.2f}{interval}")
        if 0 < counts["moderate"] <= 40:
            ceiling = (counts["moderate"] - 1) * 2.5
            lines.append(
                f"  with so few objects, moderate AP at 40 points cannot exceed {ceiling:g}"
            )
    return "\n".join(lines)
