"""After `kairo export wheel -o dist`, and `pip install dist/pedals-*.whl` in any environment."""

import numpy as np
import pedals

scenes = pedals.load()
driven = scenes["Overdrive"](x=np.full(96000, 0.5), drive=8)["y"]
echoed = scenes["Echo"](x=driven)["y"]
print(f"settled at {echoed[-1]:.3f}")
