name: napari-patchwise
display_name: Patchwise
visibility: public
categories: [Image Processing, Dataset, IO]
contributions:
  commands:
    - id: napari-patchwise.auto
      title: Denoise with Auto
      python_name: napari_patchwise.gui.entry:AutoWidget
    - id: napari-patchwise.hdmi
      title: Denoise with HDMI
      python_name: napari_patchwise.gui.entry:HDMIWidget
    - id: napari-patchwise.nlmeans
      title: Denoise with NL-Means
      python_name: napari_patchwise.gui.entry:NLMeansWidget
    - id: napari-patchwise.pacbayes
      title: Denoise with PAC-Bayes
      python_name: napari_patchwise.gui.entry:PACBayesWidget
    - id: napari-patchwise.bilateral
      title: Denoise with Bilateral
      python_name: napari_patchwise.gui.entry:BilateralWidget
    - id: napari-patchwise.gaussian
      title: Denoise with Gaussian
      python_name: napari_patchwise.gui.entry:GaussianWidget
    - id: napari-patchwise.cells
      title: Generate a noisy fluorescence stack
      python_name: napari_patchwise.viewer.sample:sample_layers
    - id: napari-patchwise.neurons
      title: Generate a noisy calcium movie
      python_name: napari_patchwise.viewer.sample:movie_layers
    - id: napari-patchwise.read
      title: Open with axes and calibration
      python_name: napari_patchwise.viewer.opening:get_reader
    - id: napari-patchwise.write
      title: Save with calibration, as float32
      python_name: napari_patchwise.viewer.saving:write_float32
    - id: napari-patchwise.write_as_source
      title: Save with calibration, in the source's type
      python_name: napari_patchwise.viewer.saving:write_in_source_type
  writers:
    - command: napari-patchwise.write
      display_name: float32
      layer_types: ["image*", "labels*"]
      filename_extensions: [".tif", ".tiff", ".zarr"]
    - command: napari-patchwise.write_as_source
      display_name: in the source's type
      layer_types: ["image*", "labels*"]
      filename_extensions: [".tif", ".tiff", ".zarr"]
  readers:
    - command: napari-patchwise.read
      filename_patterns: ["*.zarr", "*.ome", "*.nd2", "*.czi", "*.lif", "*.dv", "*.r3d", "*.mrc", "*.mrcs", "*.rec",
        "*.st", "*.ali", "*.h5", "*.hdf5", "*.ims", "*.oib", "*.oif", "*.oir"]
      accepts_directories: true
  widgets:
    - command: napari-patchwise.auto
      display_name: Auto
      tabify: true
    - command: napari-patchwise.hdmi
      display_name: HDMI
      tabify: true
    - command: napari-patchwise.nlmeans
      display_name: NL-Means
      tabify: true
    - command: napari-patchwise.pacbayes
      display_name: PAC-Bayes
      tabify: true
    - command: napari-patchwise.bilateral
      display_name: Bilateral
      tabify: true
    - command: napari-patchwise.gaussian
      display_name: Gaussian
      tabify: true
  menus:
    napari/layers/filter:
      - command: napari-patchwise.auto
      - command: napari-patchwise.hdmi
      - command: napari-patchwise.nlmeans
      - command: napari-patchwise.pacbayes
      - command: napari-patchwise.bilateral
      - command: napari-patchwise.gaussian
  sample_data:
    - command: napari-patchwise.cells
      key: cells
      display_name: Noisy cells
    - command: napari-patchwise.neurons
      key: neurons
      display_name: Noisy calcium movie
