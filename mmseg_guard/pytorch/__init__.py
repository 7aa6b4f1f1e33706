"""What needs only plain PyTorch: datasets, the environment and CUDA errors."""
