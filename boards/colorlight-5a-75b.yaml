# Colorlight's 5A-75B, revision 7.0. The link needs a 3.3 V serial adapter on J19, whose lines
# also carry the button and the LED, so it keeps to a slow rate.
platform: colorlight_5a75b_r7_0.Colorlight_5A75B_R70Platform
baud: 115200
# It has no programmer of its own: `flash --cable` names yours.
loader: {board: colorlight}
