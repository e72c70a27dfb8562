# Table III of the N+Half paper: image preprocessing, then the HardTanh, then the half block.
recipes:
  n_half: {recipe: n_half_gtsrb}
axes:
  parts:
    IP: [network.hardtanh=null, network.half.complete=true]
    IP+RH: [network.half.complete=true]
    IP+RH+IB: []
