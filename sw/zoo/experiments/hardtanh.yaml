# Figure 8 of the N+Half paper: the limit of the HardTanh.
recipes:
  n_half: {recipe: n_half_gtsrb}
axes:
  limit:
    8: [network.hardtanh=8]
    15: [network.hardtanh=15]
    31: [network.hardtanh=31]
    63: [network.hardtanh=63]
    127: [network.hardtanh=127]
    none: [network.hardtanh=null]
