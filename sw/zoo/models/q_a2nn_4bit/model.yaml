format: 1
weights: {file: model.safetensors, sha256: 
    e86626db00cb034827cabacb0f05b76a1bb9146d20290a66f1ca721248d9ea2a}
preprocess:
  mean: [96.0, 96.0, 96.0]
  std: [32.0, 32.0, 32.0]
input:
  shape: [3, 64, 64]
  low: -96
  high: 159
  step: 1
  exponent: -5
layers:
- name: adder1
  inputs: [input]
  op: adder
  weight_bits: 4
  stride: 2
  padding: [1, 1, 1, 1]
  input_shift: 0
  weight_shift: 4
- name: norm1
  inputs: [adder1]
  op: threshold
  low: 0
- name: adder2
  inputs: [norm1]
  op: adder
  weight_bits: 4
  stride: 1
  padding: [1, 1, 1, 1]
  input_shift: 0
  weight_shift: 0
- name: norm2
  inputs: [adder2]
  op: threshold
  low: 0
- name: pool2
  inputs: [norm2]
  op: max_pool
  kernel: 2
  stride: 2
  padding: [0, 0, 0, 0]
- name: adder3
  inputs: [pool2]
  op: adder
  weight_bits: 4
  stride: 1
  padding: [1, 1, 1, 1]
  input_shift: 0
  weight_shift: 0
- name: norm3
  inputs: [adder3]
  op: threshold
  low: 0
- name: pool3
  inputs: [norm3]
  op: max_pool
  kernel: 2
  stride: 2
  padding: [0, 0, 0, 0]
- name: adder4
  inputs: [pool3]
  op: adder
  weight_bits: 4
  stride: 1
  padding: [1, 1, 1, 1]
  input_shift: 0
  weight_shift: 0
- name: norm4
  inputs: [adder4]
  op: threshold
  low: 0
- name: head_sum
  inputs: [norm4]
  op: global_pool
  mode: sum
- name: head
  inputs: [head_sum]
  op: threshold
  low: 0
- name: classifier
  inputs: [head]
  op: adder
  weight_bits: 4
  stride: 1
  padding: [0, 0, 0, 0]
  input_shift: 0
  weight_shift: 0
- name: scores
  inputs: [classifier]
  op: rescale
  shift: 4
  low: -32768
  high: 32767
output_exponent: -8
classes: [AnnualCrop, Forest, HerbaceousVegetation, Highway, Industrial, Pasture, PermanentCrop, 
    Residential, River, SeaLake]
provenance:
  trained: true
  data: eurosat
  teacher_validation_accuracy: 0.975
  validation_accuracy: 0.9648
  float_norm_agreement: 0.999
  recipe:
    picture:
      size: [64, 64]
      channels: 3
      zero: 96
    network:
      layers:
      - {kind: adder, filters: 16, kernel: 3, stride: 2, padding: null}
      - {kind: adder, filters: 32, kernel: 3, stride: 1, padding: null}
      - {kind: max_pool, kernel: 2, stride: 2, padding: 0}
      - {kind: adder, filters: 64, kernel: 3, stride: 1, padding: null}
      - {kind: max_pool, kernel: 2, stride: 2, padding: 0}
      - {kind: adder, filters: 64, kernel: 3, stride: 1, padding: null}
      head: average
    quantization: {bits: 4, scheme: unsigned, weight_debias: true}
    augment: [mirror, rotate, shift]
    teacher: {epochs: 120, learning_rate: 0.05, batch: 32, weight_decay: 0.0005}
    student: {epochs: 36, learning_rate: 0.01, batch: 64, weight_decay: 0.0001, feature_debias: 1.0, 
        feature_loss: mean}
    seed: 0
