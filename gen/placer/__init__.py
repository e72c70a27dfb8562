"""A timing-driven placer for ECP5 designs, between nextpnr's packer and its router."""
