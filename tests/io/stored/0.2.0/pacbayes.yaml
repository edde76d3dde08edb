# A napari-patchwise recipe. null means automatic, or as each file says.
format: 1
version: 0.2.0
method:
  name: pacbayes
  prior: student
  patch_size: null
  search_size: null
  error_map: false
  temperature: null
  prior_width: 0.2
  candidates: 16
  steps: 24
  stride: null
  patch_depth: null
  search_depth: null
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
#   method: {name: pacbayes, prior: student, patch_size: 6, search_size: 9, error_map: false,
#     temperature: 4.0, prior_width: 0.2, candidates: 16, steps: 24, stride: 3, patch_depth: 2,
#     search_depth: 3}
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
#   method: {name: pacbayes, prior: student, patch_size: 6, search_size: 9, error_map: false,
#     temperature: 4.0, prior_width: 0.2, candidates: 16, steps: 24, stride: 3, patch_depth: 2,
#     search_depth: 3}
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
