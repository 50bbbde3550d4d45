from . import everyday, functions

SHAPES = functions.SHAPES | everyday.SHAPES
