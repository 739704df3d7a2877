from base64 import b64decode

import numpy as np


def unpack(packed):
    top_bytes = np.frombuffer(b64decode(packed["data"]), np.uint8).reshape(-1, 3)
    return np.pad(top_bytes, ((0, 0), (1, 0))).view("<f4").reshape(packed["shape"])
