"""Adaptation methods as torch modules, for any training loop.

>>> method = ALDA(n_features, n_classes)
>>> loss = cross_entropy(z_s, y_s) + method((f_s, z_s), (f_t, z_t), y_s, progress)
"""

from acclimate.methods.alda import ALDA
from acclimate.methods.base import Batch, Method, Sum
from acclimate.methods.cdan import CDAN
from acclimate.methods.coral import CORAL
from acclimate.methods.dan import DAN
from acclimate.methods.dann import DANN
from acclimate.methods.infomax import InfoMax
from acclimate.methods.jan import JAN
from acclimate.methods.mcc import MCC
from acclimate.methods.mdd import MDD

__all__ = ["ALDA", "CDAN", "CORAL", "DAN", "DANN", "JAN", "MCC", "MDD", "Batch", "InfoMax", "Method", "Sum"]
