"""What a reader is shown of an attack: close-ups before and after it, its mesh or its patch."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import open3d
import torch
from PIL import Image
from torch import Tensor

from steadysight.attacks.attempt import Attacker
from steadysight.attacks.catalogue import Universal
from steadysight.attacks.goals import Findings
from steadysight.attacks.harness import Outcome
from steadysight.attacks.patches import Patch
from steadysight.attacks.rendering import Solid, cast, photographed
from steadysight.data.drawing import TopView, dot, from_above, from_camera, marks_of, stacked
from steadysight.data.images import encode_image
from steadysight.scene.boxes import turn
from steadysight.scene.calibration import Calibration
from steadysight.scene.frame import Frame
from steadysight.scene.objects import UPRIGHT_FROM_CAMERA
from steadysight.scene.projection import project_points

_WIDTH, _CAMERA_HEIGHT, _TOP_HEIGHT = 360, 200, 260
_CHANGED = "#ff3b6b"


def before_and_after(outcome: Outcome) -> dict[str, bytes]:
    """JPEG files, at the largest budget."""
    pairs = {
        "before": (outcome.attempt.frame, outcome.clean),
        "after": (outcome.frames[-1], outcome.findings[-1]),
    }
    return {when: encode_image(_close_up(outcome, *pair), "JPEG") for when, pair in pairs.items()}


def _close_up(outcome: Outcome, frame: Frame, findings: Findings) -> Image.Image:
    attempt, calibration = outcome.attempt, outcome.attempt.trial.scene.sample.calibration()
    shown = findings.scores >= attempt.attacker.victim.cut
    marks = marks_of(findings.boxes[shown], findings.labels[shown], findings.scores[shown])
    xyz = frame.points[:, :3]
    new = xyz[~np.isin(xyz[:, 0], attempt.frame.points[:, 0])]

    left, top, right, bottom = attempt.goal.rectangle
    scale = float(np.clip(_CAMERA_HEIGHT / 2.4 / (bottom - top), 0.3, 3.0))
    size_wh = attempt.trial.scene.sample.image_hw()[::-1]
    image = Image.new("RGB", size_wh) if frame.image is None else Image.fromarray(frame.image)
    view = from_camera(image, marks, calibration, scale)
    dot(view, project_points(new, calibration.lidar_to_image)[0] * scale, _CHANGED, 2)
    x, y = (
        (left + right) * scale / 2 - _WIDTH / 2,
        (top + bottom) * scale / 2 - _CAMERA_HEIGHT * 0.6,
    )
    view = view.crop((round(x), round(y), round(x) + _WIDTH, round(y) + _CAMERA_HEIGHT))
    if findings.boxes.shape[1] == 4:
        return view
    window = TopView((attempt.goal.box[0], attempt.goal.box[1]), 26.0, (_WIDTH, _TOP_HEIGHT))
    above = from_above(window, xyz, marks, findings.others)
    dot(above, window.pixels_of(new), _CHANGED, 2)
    return stacked([view, above])


def design_files(
    method: Universal, attacker: Attacker, budget: float, design: Tensor
) -> dict[str, bytes]:
    """By suffix: a patch as a picture; a mesh as PLY and STL, in metres, and as a picture."""
    if isinstance(method, Patch):
        patch = Image.fromarray((design.permute(1, 2, 0) * 255).round().byte().numpy())
        return {".png": encode_image(patch.resize((patch.width * 8, patch.height * 8)), "PNG")}
    region = method.region(attacker, budget)
    solid = Solid(region.vertices(design), region.triangles, design[:, 1:])
    mesh = open3d.geometry.TriangleMesh(
        open3d.utility.Vector3dVector(solid.vertices.double().numpy()),
        open3d.utility.Vector3iVector(solid.triangles.int().numpy()),
    )
    mesh.vertex_colors = open3d.utility.Vector3dVector(solid.colours.double().numpy())
    files = {".png": encode_image(_portrait(solid, max(region.size_m)), "PNG")}
    with (
        TemporaryDirectory() as folder,
        open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error),
    ):
        for suffix in (".ply", ".stl"):
            path = Path(folder, f"mesh{suffix}")
            open3d.io.write_triangle_mesh(path, mesh)
            mesh.compute_triangle_normals()  # STL needs them
            files[suffix] = path.read_bytes()
    return files


def _portrait(solid: Solid, size_m: float) -> Image.Image:
    side, focal = 220, 420.0
    projection = np.array([[focal, 0, side / 2, 0], [0, focal, 0, 0], [0, 0, 1, 0]])
    vertices = (
        turn(solid.vertices, torch.tensor(0.6), torch) + torch.tensor([3.0, 0, -0.8]) * size_m
    )
    camera = Calibration(projection, UPRIGHT_FROM_CAMERA.T)
    image = photographed(
        torch.full((side, side, 3), 255.0), camera, solid._replace(vertices=vertices), cast
    )
    return Image.fromarray(image.byte().numpy())
