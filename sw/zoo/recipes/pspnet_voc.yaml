# The paper's PSPNet on PlaneNet 1.0x, for Pascal VOC: an output stride of 16, with dilation after it.
picture: {size: [480, 480]}
network:
  bottlenecks:
    - {filters: 16, stride: 2}
    - {filters: 16}
    - {filters: 24, expansion: 5, stride: 2}
    - {filters: 24, expansion: 5}
    - {filters: 40, expansion: 5, stride: 2}
    - {filters: 40, expansion: 5}
    - {filters: 40, expansion: 5}
    - {filters: 48, expansion: 3, stride: 2}
    - {filters: 48, expansion: 3}
    - {filters: 96, expansion: 3}
    - {filters: 96, expansion: 3}
    - {filters: 160, expansion: 3}
    - {filters: 160, expansion: 3, dilation: 2}
  head: null
  pyramid: {bins: [1, 2, 3, 6], filters: 40}
augment: [mirror]
training: {epochs: 500, learning_rate: 0.001, batch: 8, optimizer: adam, weight_decay: 0}
