"""The methods by name, and every shape that a margin file can hold."""

from cpb.conformal.methods.fitting import ADAPTIVE
from cpb.conformal.methods.informed import Informed
from cpb.conformal.methods.learned import Learned, Standard
from cpb.conformal.methods.paper import ADDITIVE, MULTIPLICATIVE, Additive, Multiplicative
from cpb.conformal.methods.powers import Powers

METHODS = {"adaptive": ADAPTIVE, "additive": ADDITIVE, "multiplicative": MULTIPLICATIVE}
AnyShape = Additive | Multiplicative | Standard | Learned | Informed | Powers
