# LambdaConcept's ECPIX-5. The link is the second port of its FT2232H, at its highest rate.
platform: ecpix5.ECPIX585Platform
baud: 12000000
loader: {board: ecpix5}
