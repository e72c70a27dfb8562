# A 4-bit all-adder network for 64x64 satellite scenes (EuroSAT): 12.2 M operations a frame.
picture: {size: [64, 64], channels: 3, zero: 96}
network:
  layers:
    - {kind: adder, filters: 16, stride: 2}
    - {kind: adder, filters: 32}
    - {kind: max_pool}
    - {kind: adder, filters: 64}
    - {kind: max_pool}
    - {kind: adder, filters: 64}
  head: average
quantization: {bits: 4, scheme: unsigned}
augment: [mirror, rotate, shift]
teacher: {epochs: 120, learning_rate: 0.05, batch: 32, weight_decay: 0.0005}
student: {epochs: 36, learning_rate: 0.01, batch: 64, weight_decay: 0.0001}
