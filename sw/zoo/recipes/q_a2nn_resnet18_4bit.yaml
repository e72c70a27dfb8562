# The paper's all-adder ResNet-18: 1.81 G operations a frame, and 5.3 MiB of 4-bit weights.
picture: {size: [224, 224]}
network:
  layers:
    - {kind: adder, filters: 64, kernel: 7, stride: 2}
    - {kind: max_pool, kernel: 3, padding: 1}
    - {kind: residual, layers: [{kind: adder, filters: 64}, {kind: adder, filters: 64}]}
    - {kind: residual, layers: [{kind: adder, filters: 64}, {kind: adder, filters: 64}]}
    - {kind: residual, layers: [{kind: adder, filters: 128, stride: 2}, {kind: adder, filters: 128}]}
    - {kind: residual, layers: [{kind: adder, filters: 128}, {kind: adder, filters: 128}]}
    - {kind: residual, layers: [{kind: adder, filters: 256, stride: 2}, {kind: adder, filters: 256}]}
    - {kind: residual, layers: [{kind: adder, filters: 256}, {kind: adder, filters: 256}]}
    - {kind: residual, layers: [{kind: adder, filters: 512, stride: 2}, {kind: adder, filters: 512}]}
    - {kind: residual, layers: [{kind: adder, filters: 512}, {kind: adder, filters: 512}]}
  head: average
quantization: {bits: 4}
augment: [mirror, rotate]
teacher: {epochs: 300, learning_rate: 0.05, batch: 32}
student: {epochs: 60, learning_rate: 0.002, batch: 64}
