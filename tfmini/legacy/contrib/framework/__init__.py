"""`tf.contrib.framework`: argument scopes, and finding and restoring a model's variables."""

from tfmini.api import argsort as argsort
from tfmini.api import is_tensor as is_tensor
from tfmini.api import nest as nest
from tfmini.api import sort as sort
from tfmini.api.train import get_global_step as get_global_step
from tfmini.api.train import get_or_create_global_step as get_or_create_global_step
from tfmini.api.train import init_from_checkpoint as init_from_checkpoint
from tfmini.api.train import list_variables as list_variables
from tfmini.api.train import load_checkpoint as load_checkpoint
from tfmini.api.train import load_variable as load_variable
from tfmini.legacy.contrib.framework.arguments import *
from tfmini.legacy.contrib.framework.variables import *
