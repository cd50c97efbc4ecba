"""Input that threads feed through queues, and the messages that records hold."""

from tfmini.train.input.batches import *
from tfmini.train.input.coordinator import *
from tfmini.train.input.producers import *
from tfmini.train.input.runners import *
from tfmini_core.proto.example_pb2 import BytesList as BytesList
from tfmini_core.proto.example_pb2 import Example as Example
from tfmini_core.proto.example_pb2 import Feature as Feature
from tfmini_core.proto.example_pb2 import FeatureList as FeatureList
from tfmini_core.proto.example_pb2 import FeatureLists as FeatureLists
from tfmini_core.proto.example_pb2 import Features as Features
from tfmini_core.proto.example_pb2 import FloatList as FloatList
from tfmini_core.proto.example_pb2 import Int64List as Int64List
from tfmini_core.proto.example_pb2 import SequenceExample as SequenceExample
