# papermill layer.ipynb out.ipynb -f my-layer.yaml
# A 3x3 layer of ResNet-50. Channels are totals; PopLibs' JSON keys work here too.
layer:
  field: [56, 56]
  kernel: 3
  in_channels: 64
  out_channels: 64
  batch: 4
  padding: same
  dtype: half
target: mk2
options:
  availableMemoryProportion: 0.6
result_path: my-layer-result.json
