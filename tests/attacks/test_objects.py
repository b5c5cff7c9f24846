import numpy as np
import open3d
import pytest
import torch

from steadysight.attacks.attempt import Attacker
from steadysight.attacks.budgets import BudgetError
from steadysight.attacks.objects import AdversarialObject, class_bounds, roof_bounds
from steadysight.attacks.printable import Printable
from steadysight.attacks.rendering import Solid, cast, photographed, scanned, traced
from steadysight.attacks.trials import pedestrian_spot
from steadysight.audit.exhibits import design_files
from steadysight.simulation.rays import Rays, angles_of, directions_of


def random_solid(seed, centre=(9.0, 1.0, -0.8)):
    region = Printable((1.2, 0.8, 0.9))
    design = region.project(torch.rand(region.plain().shape, generator=torch.manual_seed(seed)))
    vertices = region.vertices(design) + torch.tensor(centre)
    return region, design, Solid(vertices, region.triangles, design[:, 1:])


def quiet(count):
    return torch.zeros(count)


@pytest.mark.parametrize("seed", range(3))
def test_our_renderer_agrees_with_open3d(scene, seed):
    solid, points = random_solid(seed)[2], torch.tensor(scene.frame.points)
    ours, theirs = (scanned(points, scene.rays, solid, tracer, quiet) for tracer in (traced, cast))
    assert ours.shape == theirs.shape and torch.allclose(ours, theirs, atol=1e-3)
    assert (~np.isin(ours[:, 0], points[:, 0])).sum() > 100
    image = torch.zeros(375, 1242, 3)
    ours, theirs = (photographed(image, scene.frame.calibration, solid, t) for t in (traced, cast))
    assert ours.any() and ((ours - theirs).abs() > 1).sum() < 10


def test_it_hides_and_is_hidden_and_echoes_rays_that_met_the_sky():
    grid = np.stack(np.meshgrid(np.arange(-0.3, 0.3, 0.004), np.arange(-0.2, 0.05, 0.008)), -1)
    directions = directions_of(grid.reshape(-1, 2))
    bearing, elevation = angles_of(directions).T
    wall_m = np.where(bearing > 0.001, 5.0, 20.0)  # the left half is blocked near by
    sky = (np.abs(bearing + 0.03) < 0.02) & (np.abs(elevation) < 0.03)
    xyz = (directions * (wall_m / directions[:, 0])[:, None])[~sky]
    points = torch.tensor(np.pad(xyz, ((0, 0), (0, 1))), dtype=torch.float32)
    region = Printable((1.0, 1.0, 1.0))
    cube = Solid(
        region.vertices(region.plain()) + torch.tensor([10.5, 0, 0]), region.triangles, None
    )

    after = scanned(points, Rays(points.numpy()), cube, traced, quiet).numpy()
    new = after[np.abs(after[:, 0] - 10) < 1e-3]
    at_cube = (np.abs(directions[:, 1:] / directions[:, :1]) < 0.05).all(1) & (wall_m > 10)
    assert len(new) == pytest.approx(at_cube.sum(), rel=0.15) and new[:, 1].max() < 0.02
    assert len(after) - len(new) == len(points) - (at_cube & ~sky).sum()


def test_a_vertex_gradient_across_the_surface_is_the_closed_form():
    region = Printable((1.0, 1.0, 1.0))
    offset = torch.tensor([10.0, 0, 0], requires_grad=True)
    cube = Solid(region.vertices(region.plain()) + offset, region.triangles, None)
    strikes = traced(cube, torch.zeros(3), torch.tensor([[1.0, 0.01, 0.02], [1.0, 0.5, 0]]))
    strikes.xyz[:, 0].sum().backward()
    assert strikes.rays.tolist() == [0] and strikes.xyz[0, 0].item() == pytest.approx(9.5)
    assert offset.grad[0] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_any_design_is_projected_within_bounds(seed):
    rng = np.random.default_rng(seed)
    region = Printable(tuple(rng.uniform(0.3, 2, 3)), rng.uniform(0.05, 1), rng.uniform(0.05, 0.4))
    wild = torch.tensor(rng.normal(0.5, 2, region.plain().shape)).float()
    region.check(region.project(wild))
    with pytest.raises(BudgetError):
        region.check(wild)


@pytest.mark.parametrize("suffix", [".ply", ".stl"])
def test_a_saved_mesh_is_closed_and_of_the_stated_size(suffix, tmp_path, undefended):
    region, design, _ = random_solid(1)
    files = design_files(AdversarialObject(lambda _: region), Attacker(undefended), 0, design)
    (path := tmp_path / f"mesh{suffix}").write_bytes(files[suffix])
    mesh = open3d.io.read_triangle_mesh(path).remove_duplicated_vertices()
    assert mesh.is_watertight() and mesh.euler_poincare_characteristic() == 2
    corners = np.asarray(mesh.vertices)[np.asarray(mesh.triangles)]
    assert 0 < np.linalg.det(corners).sum() / 6 < np.prod(region.size_m)  # so it faces outwards
    assert (mesh.get_max_bound() <= np.array(region.size_m) / 2 + 1e-5).all()


def test_gradients_reach_vertices_and_colours_through_the_defended_model(attempt, defended):
    method, made = AdversarialObject(roof_bounds, on_roof=True, textured=True), attempt(defended)
    design = (roof_bounds(1.5).plain() * 0.9).requires_grad_()
    points, image, _ = method.staged(made, roof_bounds(1.5), design, traced, True, made.rng())
    made.margins(points, image, 0).sum().backward()
    assert (design.grad[:, 0] != 0).sum() > 10 and (design.grad[:, 1:] != 0).sum() > 10


def test_descent_beats_evolution_and_the_control(attempt, undefended, scene):
    goals = [pedestrian_spot(scene, 0, np.random.default_rng(seed)) for seed in range(10)]
    attempts = [attempt(undefended, goal, effort=0.15) for goal in goals]
    method = AdversarialObject(class_bounds)

    def margin(design):
        frames = [method.apply(each, 1.6, design) for each in attempts[6:]]
        return np.mean(
            [a.ask(torch.tensor(f.points)) for a, f in zip(attempts[6:], frames, strict=True)]
        )

    white = margin(method.fit(attempts[:6], 1.6))
    assert white <= margin(AdversarialObject(class_bounds, evolved=True).fit(attempts[:6], 1.6))
    assert white < margin(method.plain(attempts[0], 1.6))
