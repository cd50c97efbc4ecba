"""`tf.contrib.framework`: argument scopes, and finding and restoring a model's variables."""

from tfmini import argsort as argsort
from tfmini import is_tensor as is_tensor
from tfmini import nest as nest
from tfmini import sort as sort
from tfmini.contrib.framework.arguments import *
from tfmini.contrib.framework.variables import *
from tfmini.train import get_global_step as get_global_step
from tfmini.train import get_or_create_global_step as get_or_create_global_step
from tfmini.train import init_from_checkpoint as init_from_checkpoint
from tfmini.train import list_variables as list_variables
from tfmini.train import load_checkpoint as load_checkpoint
from tfmini.train import load_variable as load_variable
