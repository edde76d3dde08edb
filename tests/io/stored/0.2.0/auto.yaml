# A napari-patchwise recipe. null means automatic, or as each file says.
format: 1
version: 0.2.0
method:
  name: auto
  effort: balanced
  error_map: false
  scales: null
  patch_depth: null
  search_depth: null
  frames: null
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
#   method: {name: auto, effort: balanced, error_map: false, scales: 1, patch_depth: 2,
#     search_depth: 3, frames: null}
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
#   method: {name: auto, effort: balanced, error_map: false, scales: 1, patch_depth: 2,
#     search_depth: 3, frames: null}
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
