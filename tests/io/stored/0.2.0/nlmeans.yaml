# A napari-patchwise recipe. null means automatic, or as each file says.
format: 1
version: 0.2.0
method:
  name: nlmeans
  patch_size: null
  search_size: null
  temperature: null
  central_weight: risk
  cap_weights: true
  falloff: null
  reprojection: patch
  stride: null
  patch_depth: null
  search_depth: null
  falloff_depth: null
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
#   method: {name: nlmeans, patch_size: 5, search_size: 9, temperature: 19.09, central_weight: risk,
#     cap_weights: true, falloff: 2.43, reprojection: patch, stride: 1, patch_depth: 2,
#     search_depth: 3, falloff_depth: 0.81}
#   noise:
#   - gain: 2.0
#     offset: 100.0
#     read_noise: 1.0
#     curve: []
#     typical_level: null
#     correlation:
#     - [1.0]
#     row_share: 0.0
#     column_share: 0.0
# - channels: [1]
#   method: {name: nlmeans, patch_size: 5, search_size: 9, temperature: 19.09, central_weight: risk,
#     cap_weights: true, falloff: 2.43, reprojection: patch, stride: 1, patch_depth: 2,
#     search_depth: 3, falloff_depth: 0.81}
#   noise:
#   - gain: 0.0
#     offset: 0.0
#     read_noise: 15.845601959564412
#     curve: []
#     typical_level: 209.53197945845005
#     correlation:
#     - [1.0]
#     row_share: 0.0
#     column_share: 0.0
