"""Reading a run through mmseg, mmcv and mmengine, and what differs between mmseg 0.x and 1.x."""
