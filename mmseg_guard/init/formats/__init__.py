"""The formats that hold polygons, one module each."""
