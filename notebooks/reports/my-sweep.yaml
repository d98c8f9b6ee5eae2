# convlab sweep my-sweep.yaml
# How does one layer scale with tiles, and what do half partials buy?
notebook: layer.ipynb
parameters:
  layer: {field: [28, 28], kernel: 3, in_channels: 128, out_channels: 128, padding: same, dtype: half}
grid:
  tiles: [23, 92, 368, 1472]
  options.partialsType: [float, half]
plot: {x: tiles, y: cycles.forward}
