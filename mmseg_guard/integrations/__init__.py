"""Adapters: the only modules that import torch, mmcv, mmengine or mmseg. They hold no rules."""
