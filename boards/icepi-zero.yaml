# The Icepi Zero 1.3. The link is its FT231X, at its highest rate.
platform: icepi_zero.IcepiZero1_3Platform
baud: 3000000
# Its JTAG wiring is the ULX3S's, whose name also works in older versions of openFPGALoader.
loader: {board: ulx3s}
