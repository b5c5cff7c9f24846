"""The camera branch: 2D detection and segmentation."""
