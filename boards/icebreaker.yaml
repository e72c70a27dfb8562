# 1BitSquared's iCEBreaker. The link is the second port of its FT2232H.
platform: icebreaker.ICEBreakerPlatform
baud: 2000000  # A bit needs six cycles of the 12 MHz clock.
loader: {board: ice40_generic}
