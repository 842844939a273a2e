"""Integer codes that identify output activations and losses in compiled code."""

LINEAR, SIGMOID, SOFTMAX, EXPONENTIAL = range(4)

# The kernels dispatch on ranges of these codes, so their order matters.
# Elementwise losses, averaged over the outputs of a row:
SQUARED_ERROR, ABSOLUTE_ERROR, PERCENTAGE_ERROR, SQUARED_LOG_ERROR = range(4)
HUBER, LOG_COSH, PINBALL, HINGE, SQUARED_HINGE = range(4, 9)
# Elementwise losses that fuse with the exponential (two), then with the sigmoid (two):
POISSON, TWEEDIE, BINARY_CROSSENTROPY, BINARY_FOCAL = range(9, 13)
# Losses summed over the classes of a row, which fuse with the softmax:
CATEGORICAL_CROSSENTROPY, CATEGORICAL_FOCAL, KL_DIVERGENCE = range(13, 16)
# Losses that treat a row as a vector:
QUADRATIC_COST, EUCLIDEAN_DISTANCE, COSINE_SIMILARITY = range(16, 19)

# Indices into the packed parameters: the label smoothing; delta, gamma or power; and the start of
# a list of quantiles, per-class alphas, or the weights of the positive and the negative class.
SMOOTHING_PARAM, SCALAR_PARAM, LIST_PARAM = range(3)
