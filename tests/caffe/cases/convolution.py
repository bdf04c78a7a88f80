from harness.caffe_cases import layer, layer_text, net
from harness.cases import Fixed, floats, ints, weights

IMAGE = floats(2, 4, 7, 9)
KNOWN_CHANNELS = floats(2, Fixed(4), 7, 9)
DEPTHWISE = [weights(4, 1, 3, 3), weights(4)]

CASES = [
    layer("Convolution", "num_output: 3 kernel_size: 3", IMAGE),
    layer("Convolution", "num_output: 6 kernel_size: 3 stride: 2 pad: 1 group: 2 bias_term: false", IMAGE),
    layer("Convolution", "num_output: 3 kernel_h: 1 kernel_w: 3 stride_h: 2 stride_w: 3 pad_w: 2", IMAGE),
    layer("Convolution", "num_output: 3 kernel_size: [2, 3] dilation: [3, 2] pad: [0, 2] stride: [1, 2]", IMAGE),
    layer("Convolution", "num_output: 3 kernel_size: 3 pad: 1", floats(2, 4, 7)),
    layer("Convolution", "num_output: 3 kernel_size: [1, 2, 3] stride: 2", floats(1, 2, 4, 5, 6)),
    layer("Convolution", "num_output: 3 kernel_size: 3 axis: 2", floats(2, 3, 2, 5, 6)),
    layer("Convolution", "num_output: 3 kernel_size: 3 axis: 0", floats(2, 5, 6)),
    layer("Convolution", "num_output: 3 kernel_size: 3", IMAGE, floats(2, 4, 7, 9), tops=2),
    layer("Convolution", "num_output: 3 kernel_size: 3 kernel_h: 1 kernel_w: 1", IMAGE).refused("both"),
    layer("Convolution", "num_output: 3 kernel_size: 3 group: 2", IMAGE).refused("2 groups don't divide"),
    layer("Convolution", "num_output: 3 kernel_size: 3 stride: 0", IMAGE).refused("positive"),
    layer("Convolution", "num_output: 1 kernel_size: 8 bias_term: 0", IMAGE, blobs=[weights(1, 4, 8, 8)]).refused(
        "larger"
    ),
    layer("Deconvolution", "num_output: 3 kernel_size: 4 stride: 2 pad: 1", IMAGE),
    layer("Deconvolution", "num_output: 6 kernel_size: [2, 3] stride: [3, 1] dilation: 2 group: 2", IMAGE),
    layer("Deconvolution", "num_output: 4 kernel_size: 2 stride: 2 group: 4 bias_term: false", IMAGE),
    layer("ConvolutionDepthwise", "num_output: 4 group: 4 kernel_size: 3 pad: 1", IMAGE, blobs=DEPTHWISE).in_opencv(),
    layer(
        "ConvolutionDepthwise", "num_output: 4 kernel_size: 3 stride: 2", KNOWN_CHANNELS, blobs=DEPTHWISE
    ).in_opencv(),
    layer("DepthwiseConvolution", "num_output: 4 group: 4 kernel_size: 3", IMAGE, blobs=DEPTHWISE).run_as(
        "Convolution"
    ),
    layer("Im2col", "kernel_size: [2, 3] pad: 1 stride: 2 dilation: [2, 1]", KNOWN_CHANNELS),
    layer("InnerProduct", "num_output: 5", floats(2, 3, 4, 2)),
    layer("InnerProduct", "num_output: 6 transpose: true bias_term: false", floats(3, 6)),
    layer("InnerProduct", "num_output: 5 axis: 2", floats(2, 3, 4, 2)),
    layer("InnerProduct", "num_output: 1 axis: 0", floats(2, 3)),
    layer("Embed", "num_output: 3 input_dim: 7", ints(2, 4, low=0, high=6, dtype="float32")),
    layer("Embed", "num_output: 3 input_dim: 7 bias_term: false", ints(5, low=0, high=6, dtype="float32")),
    net(layer_text("Parameter", "shape { dim: 2 dim: 3 }", "", "p"), layer_text("Eltwise", "", "x p"), x=floats(2, 3)),
]
