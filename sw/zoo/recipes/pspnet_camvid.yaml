# PSPNet on plane bottlenecks for street scenes (CamVid), sized for the block RAM of an ECP5 85F.
picture: {size: [120, 160]}
network:
  stem: 16
  bottlenecks:
    - {filters: 24, expansion: 3, stride: 2}
    - {filters: 24, expansion: 3}
    - {filters: 48, expansion: 4, stride: 2}
    - {filters: 48, expansion: 3}
    - {filters: 48, expansion: 3, dilation: 2}
  head: null
  slope: 0.125
  pyramid: {bins: [1, 3], filters: 32}
quantization: {weight_bits: 8, activation_bits: 8}
augment: [mirror, zoom, light]
training: {epochs: 200, learning_rate: 0.015, batch: 8}
