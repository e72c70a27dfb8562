format: 1
weights: {file: model.safetensors, sha256: 
    3f99079cf649070f27252351326f89e4d38584a080f979a677237a84b879e607}
preprocess:
  mean: [128.0, 128.0, 128.0]
  std: [32.0, 32.0, 32.0]
input:
  shape: [3, 120, 160]
  low: -128
  high: 127
  step: 1
  exponent: -5
layers:
- name: stem
  inputs: [input]
  op: multiply
  stride: 2
  padding: [0, 0, 1, 1]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: stem_norm
  inputs: [stem]
  op: leaky_rescale
  shift: 17
  low: -32
  high: 223
  slope: 32
- name: block1_expand
  inputs: [stem_norm]
  op: depthwise
  stride: 2
  padding: [0, 0, 1, 1]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block1_expand_norm
  inputs: [block1_expand]
  op: leaky_rescale
  shift: 16
  low: -32
  high: 223
  slope: 32
- name: block1_point
  inputs: [block1_expand_norm]
  op: multiply
  stride: 1
  padding: [0, 0, 0, 0]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block1_point_norm
  inputs: [block1_point]
  op: leaky_rescale
  shift: 17
  low: -32
  high: 223
  slope: 32
- name: block1_plane
  inputs: [block1_point_norm]
  op: depthwise
  stride: 1
  padding: [1, 1, 1, 1]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block1_plane_norm
  inputs: [block1_plane]
  op: leaky_rescale
  shift: 18
  low: -32
  high: 223
  slope: 32
- name: block2_expand
  inputs: [block1_plane_norm]
  op: depthwise
  stride: 1
  padding: [1, 1, 1, 1]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block2_expand_norm
  inputs: [block2_expand]
  op: leaky_rescale
  shift: 15
  low: -32
  high: 223
  slope: 32
- name: block2_point
  inputs: [block2_expand_norm]
  op: multiply
  stride: 1
  padding: [0, 0, 0, 0]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block2_point_norm
  inputs: [block2_point]
  op: leaky_rescale
  shift: 18
  low: -32
  high: 223
  slope: 32
- name: block2_plane
  inputs: [block2_point_norm]
  op: depthwise
  stride: 1
  padding: [1, 1, 1, 1]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block2_plane_norm
  inputs: [block2_plane]
  op: leaky_rescale
  shift: 18
  low: -32
  high: 223
  slope: 32
- name: block2_add
  inputs: [block2_plane_norm, block1_plane_norm]
  op: add
- name: block2_norm
  inputs: [block2_add]
  op: rescale
  shift: 10
  low: -128
  high: 127
- name: block3_expand
  inputs: [block2_norm]
  op: depthwise
  stride: 2
  padding: [0, 0, 1, 1]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block3_expand_norm
  inputs: [block3_expand]
  op: leaky_rescale
  shift: 18
  low: -32
  high: 223
  slope: 32
- name: block3_point
  inputs: [block3_expand_norm]
  op: multiply
  stride: 1
  padding: [0, 0, 0, 0]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block3_point_norm
  inputs: [block3_point]
  op: leaky_rescale
  shift: 19
  low: -32
  high: 223
  slope: 32
- name: block3_plane
  inputs: [block3_point_norm]
  op: depthwise
  stride: 1
  padding: [1, 1, 1, 1]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block3_plane_norm
  inputs: [block3_plane]
  op: leaky_rescale
  shift: 17
  low: -32
  high: 223
  slope: 32
- name: block4_expand
  inputs: [block3_plane_norm]
  op: depthwise
  stride: 1
  padding: [1, 1, 1, 1]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block4_expand_norm
  inputs: [block4_expand]
  op: leaky_rescale
  shift: 17
  low: -32
  high: 223
  slope: 32
- name: block4_point
  inputs: [block4_expand_norm]
  op: multiply
  stride: 1
  padding: [0, 0, 0, 0]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block4_point_norm
  inputs: [block4_point]
  op: leaky_rescale
  shift: 19
  low: -32
  high: 223
  slope: 32
- name: block4_plane
  inputs: [block4_point_norm]
  op: depthwise
  stride: 1
  padding: [1, 1, 1, 1]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block4_plane_norm
  inputs: [block4_plane]
  op: leaky_rescale
  shift: 17
  low: -32
  high: 223
  slope: 32
- name: block4_add
  inputs: [block4_plane_norm, block3_plane_norm]
  op: add
- name: block4_norm
  inputs: [block4_add]
  op: rescale
  shift: 11
  low: -128
  high: 127
- name: block5_expand
  inputs: [block4_norm]
  op: depthwise
  stride: 1
  padding: [2, 2, 2, 2]
  pad_value: 0
  weight_bits: 8
  dilation: 2
- name: block5_expand_norm
  inputs: [block5_expand]
  op: leaky_rescale
  shift: 17
  low: -32
  high: 223
  slope: 32
- name: block5_point
  inputs: [block5_expand_norm]
  op: multiply
  stride: 1
  padding: [0, 0, 0, 0]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: block5_point_norm
  inputs: [block5_point]
  op: leaky_rescale
  shift: 19
  low: -32
  high: 223
  slope: 32
- name: block5_plane
  inputs: [block5_point_norm]
  op: depthwise
  stride: 1
  padding: [2, 2, 2, 2]
  pad_value: 0
  weight_bits: 8
  dilation: 2
- name: block5_plane_norm
  inputs: [block5_plane]
  op: leaky_rescale
  shift: 16
  low: -32
  high: 223
  slope: 32
- name: block5_add
  inputs: [block5_plane_norm, block4_norm]
  op: add
- name: block5_norm
  inputs: [block5_add]
  op: rescale
  shift: 10
  low: -128
  high: 127
- name: pyramid_bins1_average_sum
  inputs: [block5_norm]
  op: global_pool
  mode: sum
- name: pyramid_bins1_average
  inputs: [pyramid_bins1_average_sum]
  op: rescale
  shift: 14
  low: -128
  high: 127
- name: pyramid_bins1_point
  inputs: [pyramid_bins1_average]
  op: multiply
  stride: 1
  padding: [0, 0, 0, 0]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: pyramid_bins1_point_norm
  inputs: [pyramid_bins1_point]
  op: leaky_rescale
  shift: 18
  low: -32
  high: 223
  slope: 32
- name: pyramid_bins1_spread
  inputs: [pyramid_bins1_point_norm]
  op: upsample
  factors: [15, 20]
- name: pyramid_bins3_average_sum
  inputs: [block5_norm]
  op: sum_pool
  kernel: 5
  stride: 5
  padding: [0, 0, 0, 0]
- name: pyramid_bins3_average
  inputs: [pyramid_bins3_average_sum]
  op: rescale
  shift: 10
  low: -128
  high: 127
- name: pyramid_bins3_point
  inputs: [pyramid_bins3_average]
  op: multiply
  stride: 1
  padding: [0, 0, 0, 0]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: pyramid_bins3_point_norm
  inputs: [pyramid_bins3_point]
  op: leaky_rescale
  shift: 19
  low: -32
  high: 223
  slope: 32
- name: pyramid_bins3_spread
  inputs: [pyramid_bins3_point_norm]
  op: upsample
  factors: [5, 5]
- name: pyramid_cat
  inputs: [block5_norm, pyramid_bins1_spread, pyramid_bins3_spread]
  op: concat
- name: fuse
  inputs: [pyramid_cat]
  op: multiply
  stride: 1
  padding: [1, 1, 1, 1]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: fuse_norm
  inputs: [fuse]
  op: leaky_rescale
  shift: 20
  low: -32
  high: 223
  slope: 32
- name: classifier
  inputs: [fuse_norm]
  op: multiply
  stride: 1
  padding: [0, 0, 0, 0]
  pad_value: 0
  weight_bits: 8
  dilation: 1
- name: scores
  inputs: [classifier]
  op: rescale
  shift: 20
  low: -128
  high: 127
- name: enlarge_down
  inputs: [scores]
  op: upsample
  factors: [8, 1]
- name: enlarge_down_sum
  inputs: [enlarge_down]
  op: sum_pool
  kernel: [9, 1]
  stride: 1
  padding: [4, 0, 4, 0]
- name: enlarge_across
  inputs: [enlarge_down_sum]
  op: upsample
  factors: [1, 8]
- name: enlarge_across_sum
  inputs: [enlarge_across]
  op: sum_pool
  kernel: [1, 9]
  stride: 1
  padding: [0, 4, 0, 4]
- name: mask
  inputs: [enlarge_across_sum]
  op: arg_max
output_exponent: 0
classes: [Sky, Building, Pole, Road, Pavement, Tree, SignSymbol, Fence, Car, Pedestrian, Bicyclist]
provenance:
  trained: true
  data: camvid
  validation_accuracy: 0.9056
  validation_mean_iou: 0.5762
  float_norm_agreement: 0.9965
  recipe:
    picture:
      size: [120, 160]
      channels: 3
      zero: 128
    network:
      stem: 16
      bottlenecks:
      - {filters: 24, expansion: 3, stride: 2, dilation: 1, k1: null, k2: null}
      - {filters: 24, expansion: 3, stride: 1, dilation: 1, k1: null, k2: null}
      - {filters: 48, expansion: 4, stride: 2, dilation: 1, k1: null, k2: null}
      - {filters: 48, expansion: 3, stride: 1, dilation: 1, k1: null, k2: null}
      - {filters: 48, expansion: 3, stride: 1, dilation: 2, k1: null, k2: null}
      head: null
      width: 1.0
      k1: 3
      k2: 3
      slope: 0.125
      pyramid:
        bins: [1, 3]
        filters: 32
        kernel: 3
    quantization: {weight_bits: 8, depthwise_bits: null, activation_bits: 8}
    augment: [mirror, zoom, light]
    training: {epochs: 200, learning_rate: 0.015, batch: 8, weight_decay: 0.05, label_smoothing: 0.1}
    seed: 0
