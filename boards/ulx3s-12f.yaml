# Radiona's ULX3S. The link is the FT231X on the US1 socket, at its highest rate.
platform: ulx3s.ULX3S_12F_Platform
baud: 3000000
loader: {board: ulx3s}
sdram: true
