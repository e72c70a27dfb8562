# Table 5 of the Q-A2NN paper, and lutloom's unsigned scheme beside it.
recipes:
  resnet18: {recipe: q_a2nn_resnet18_4bit, settings: [picture.crop=0.875, "augment=[mirror]"]}
  vgg11: {recipe: q_a2nn_vgg11_4bit, settings: [picture.crop=0.875, "augment=[mirror]"]}
axes:
  bits:
    4: [quantization.bits=4]
    5: [quantization.bits=5]
    6: [quantization.bits=6]
    7: [quantization.bits=7]
    8: [quantization.bits=8]
    10: [quantization.bits=10]
  method:
    POT: [quantization.scheme=paper, quantization.weight_debias=false, student.feature_debias=0]
    POT+FD: [quantization.scheme=paper, quantization.weight_debias=false]
    POT+WD: [quantization.scheme=paper, student.feature_debias=0]
    SSDQ: [quantization.scheme=paper]
    unsigned: [quantization.scheme=unsigned]
