# Table 5 of the PlaneNet paper: the kernels of a bottleneck's two depthwise layers.
recipes:
  plane_vgg16: {recipe: plane_vgg16}
axes:
  k1: {1: [network.k1=1], 3: [network.k1=3], 5: [network.k1=5]}
  k2: {1: [network.k2=1], 3: [network.k2=3], 5: [network.k2=5]}
