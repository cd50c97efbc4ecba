"""Image files, decoded to the pixels that TensorFlow gives.

Each format's `decode` gives `[height, width, channels]`, or several such frames for a GIF, and
raises ValueError at damage. Libraries do the decompressing, but their own conversions would round
to 8 bits, and treat alpha and grey in other ways.
"""
