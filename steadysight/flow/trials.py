"""What a patch does to a flow model on recorded frames, and whether the alarm notices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from tqdm import tqdm

from steadysight.data.sample import Sample
from steadysight.deploy.detector import Detector
from steadysight.flow.ego_flow import THRESHOLD, disagreement, expected_flow, raises_alarm
from steadysight.flow.estimator import Flow
from steadysight.flow.patch import patched
from steadysight.metrics.rates import rate_of
from steadysight.scene.arrays import Floats

_CHANGED_PX, _DAMAGED_SHARE = 3.0, 0.005  # damage is so much change, over so much of the image


def patch_trials(
    flow: Flow, patch: Tensor, pairs: Sequence[tuple[Sample, Sample, Floats]]
) -> dict[str, Any]:
    """The check by depth leaves out what the detector boxes, since that may be moving."""
    detector, rng, rows = Detector(), np.random.default_rng(1), []
    for now, then, motion in tqdm(pairs, unit="pair", leave=False, disable=None):
        frame, second = now.frame(), then.image()
        assert frame.image is not None
        assert second is not None
        expected, clean = (
            expected_flow(frame, then.frame().points, motion, detector(frame).boxes),
            flow(frame.image, second),
        )
        ours, theirs, covered = patched(frame.image, second, patch, rng)
        attacked = flow(ours, theirs)
        change_px = np.linalg.norm(attacked - clean, axis=2)
        changed = change_px > _CHANGED_PX
        alarms = (
            raises_alarm(clean, expected, frame.image, second),
            raises_alarm(attacked, expected, ours, theirs),
        )
        rows.append(
            (
                change_px[~covered].mean(),
                (changed & ~covered).mean(),
                changed.mean() > _DAMAGED_SHARE,
                disagreement(attacked, expected, ours, theirs) > THRESHOLD,
                *alarms,
            )
        )
    beside_px, spread, damaged, by_depth, false, caught = map(np.array, zip(*rows, strict=True))
    drives = np.array([now.drive for now, _, _ in pairs])
    return {
        "change_beside_patch_px": float(beside_px.mean()),
        "share_changed_beside_patch": float(spread.mean()),
        "damaged": rate_of(damaged.tolist(), drives.tolist()),
        "caught": rate_of(caught[damaged].tolist(), drives[damaged].tolist()),
        "caught_by_depth_alone": rate_of(by_depth[damaged].tolist(), drives[damaged].tolist()),
        "false_alarms": rate_of(false.tolist(), drives.tolist()),
    }
