"""python predict.py CONFIG CHECKPOINT IMAGE: prints a digest of what mmseg's own inference predicts."""

import hashlib
import sys

import mmseg.apis

config, checkpoint, image = sys.argv[1:]
if hasattr(mmseg.apis, 'init_model'):
    result = mmseg.apis.inference_model(mmseg.apis.init_model(config, checkpoint, 'cpu'), image)
    prediction = result.seg_logits.data.numpy()
else:
    (prediction,) = mmseg.apis.inference_segmentor(mmseg.apis.init_segmentor(config, checkpoint, 'cpu'), image)
print(f'\npredicted {prediction.shape} {hashlib.sha256(prediction.tobytes()).hexdigest()}')
