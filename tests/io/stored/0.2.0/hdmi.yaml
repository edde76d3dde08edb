# A napari-patchwise recipe. null means automatic, or as each file says.
format: 1
version: 0.2.0
method:
  name: hdmi
  patch_size: 3
  groups: 3
  select_sigma: true
  training_patches: 80000
  iterations: null
  patch_depth: null
  stride: null
axes: ZCYX
span: ZYX
spacing:
  Z: 0.3
  Y: 0.1
  X: 0.1
noise:
- gain: 2.0
  offset: 100.0
  read_noise: 1.0
  curve: []
  typical_level: null
  correlation:
  - - 1.0
  row_share: 0.0
  column_share: 0.0
- null
seed: 7

# What the automatic settings became on the image that this was saved from:
# resolved:
# - channels: [0]
#   method: {name: hdmi, patch_size: 3, groups: 3, select_sigma: true, training_patches: 80000,
#     iterations: 8, patch_depth: 1, stride: 1}
#   noise:
#   - gain: 2.1010282433925225
#     offset: 100.0
#     read_noise: 1.0249459115954662
#     curve: []
#     typical_level: 300.0
#     correlation:
#     - [1.0]
#     row_share: 0.0
#     column_share: 0.0
# - channels: [1]
#   method: {name: hdmi, patch_size: 3, groups: 3, select_sigma: true, training_patches: 80000,
#     iterations: 8, patch_depth: 1, stride: 1}
#   noise:
#   - gain: 0.0
#     offset: 0.0
#     read_noise: 10.299513495326732
#     curve: []
#     typical_level: 209.53197945845005
#     correlation:
#     - [1.0]
#     row_share: 0.0
#     column_share: 0.0
