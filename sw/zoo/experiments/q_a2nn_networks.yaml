# Table 2 of the Q-A2NN paper. The float teachers are its CNN, AdderNet and A2NN.
recipes:
  resnet18: {recipe: q_a2nn_resnet18_4bit, settings: [picture.crop=0.875, "augment=[mirror]"]}
  vgg11: {recipe: q_a2nn_vgg11_4bit, settings: [picture.crop=0.875, "augment=[mirror]"]}
axes:
  network:
    Q-CNN: [network.form=cnn, quantization.scheme=paper, quantization.conv_bits=4, student.feature_debias=0]
    BNN: [network.form=cnn, quantization.bits=1, quantization.conv_bits=1, student.feature_debias=0]
    Q-AdderNet: [network.form=addernet, quantization.scheme=paper]
    Q-A2NN: [quantization.scheme=paper]
