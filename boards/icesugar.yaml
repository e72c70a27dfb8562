# MuseLab's iCESugar. Its iCELink microcontroller relays the link, at the rate of the maker's examples.
platform: icesugar.ICESugarPlatform
baud: 115200
loader: {drive: iCELink}
