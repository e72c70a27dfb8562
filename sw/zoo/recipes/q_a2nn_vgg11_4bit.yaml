# The paper's all-adder VGG-11: 7.49 G operations a frame, and 4.4 MiB of 4-bit weights.
picture: {size: [224, 224]}
network:
  layers:
    - {kind: adder, filters: 64}
    - {kind: max_pool}
    - {kind: adder, filters: 128}
    - {kind: max_pool}
    - {kind: adder, filters: 256}
    - {kind: adder, filters: 256}
    - {kind: max_pool}
    - {kind: adder, filters: 512}
    - {kind: adder, filters: 512}
    - {kind: max_pool}
    - {kind: adder, filters: 512}
    - {kind: adder, filters: 512}
  head: max  # It takes in the last 2x2 pool.
quantization: {bits: 4}
augment: [mirror, rotate]
teacher: {epochs: 300, learning_rate: 0.05, batch: 32}
student: {epochs: 60, learning_rate: 0.002, batch: 64}
