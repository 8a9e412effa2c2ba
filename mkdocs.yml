site_name: Kairo
hooks: [scripts/site_files.py]
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - codehilite: { guess_lang: false, noclasses: true }
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - README.md
  - Tutorial:
      - docs/tutorial/1-sound.md
      - docs/tutorial/2-effect.md
      - docs/tutorial/3-simulation.md
      - docs/tutorial/4-network.md
      - docs/tutorial/5-gradients.md
      - docs/tutorial/6-shipping.md
  - Writing scenes:
      - docs/coming-from.md
      - docs/language.md
      - docs/arrays.md
      - docs/ops.md
      - docs/gradients.md
      - docs/sparsity.md
      - docs/editors.md
      - examples/README.md
  - Building:
      - docs/commands.md
      - docs/files.md
      - docs/configuration.md
      - docs/make-and-ci.md
  - Running:
      - docs/runtime.md
      - docs/c-interface.md
      - docs/shipping.md
      - docs/gpu.md
      - docs/simulator.md
      - docs/vulkan-and-rocm.md
  - Other sources and targets:
      - docs/nvptx.md
      - docs/graph-ir.md
      - docs/dialects.md
      - docs/linalg.md
  - Extending:
      - docs/plugins.md
      - docs/api.md
      - docs/architecture.md
  - docs/benchmarks.md
  - CHANGELOG.md
