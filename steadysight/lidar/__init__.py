"""The LiDAR branch: levelling, occupancy, proposals and point refiners."""
