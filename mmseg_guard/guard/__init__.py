"""All that runs in a training process. It only watches."""
