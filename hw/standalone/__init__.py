"""The core and the processing elements with plain ports, for other people's designs."""
