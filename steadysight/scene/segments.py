"""The classes of a segmented image."""

# A rider and the cycle count as "person"; traffic lights count as "sign".
SEGMENT_CLASSES = ("other", "road", "sidewalk", "vehicle", "person", "sign")
VOID = 255
