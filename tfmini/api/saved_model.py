"""`tf.saved_model`: a folder with graphs, their signatures, and one checkpoint for them all."""

from tfmini.saving.saved_model import builder as builder
from tfmini.saving.saved_model import constants as constants
from tfmini.saving.saved_model import loader as loader
from tfmini.saving.saved_model import main_op as main_op
from tfmini.saving.saved_model import signature_constants as signature_constants
from tfmini.saving.saved_model import signature_def_utils as signature_def_utils
from tfmini.saving.saved_model import tag_constants as tag_constants
from tfmini.saving.saved_model import utils as utils
from tfmini.saving.saved_model.builder import SavedModelBuilder as _Builder
from tfmini.saving.saved_model.builder import simple_save as simple_save
from tfmini.saving.saved_model.constants import *
from tfmini.saving.saved_model.loader import *
from tfmini.saving.saved_model.main_op import main_op_with_restore as main_op_with_restore
from tfmini.saving.saved_model.signature_constants import *
from tfmini.saving.saved_model.signature_def_utils import *
from tfmini.saving.saved_model.tag_constants import *
from tfmini.saving.saved_model.utils import *

Builder = _Builder
