"""`kairo.index`: what index notation comes to.

In its body each value is a tensor with an axis for each index in scope, which is 1 long where the value does
not depend on that index. They are all functions of their positions, so none need be stored.
"""

from kairo_plugins.ops.shape.notation.folds import Fold
from kairo_plugins.ops.shape.notation.ranges import Along, Below, Cover
from kairo_plugins.ops.shape.notation.reads import At, Read, Relayout

OPS = (Along(), Below(), Cover(), Read(), At(), Relayout(), Fold())
