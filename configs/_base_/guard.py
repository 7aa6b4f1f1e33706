# Add this file to a config's _base_ list, in mmseg 1.x or 0.x.
# A list in the child config replaces the one here, so a config with hooks or imports of its own adds these to them.
custom_imports = dict(imports=['mmseg_guard'])
custom_hooks = [dict(type='SegGuardHook')]
