"""`tf.graph_util`: cutting a GraphDef down, and freezing its variables into constants."""

from tfmini.saving.graph_defs.graph_util import *
from tfmini.saving.graph_defs.graph_util import __all__ as __all__
