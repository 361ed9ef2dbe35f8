# For "dg dev --workspace workspace.yaml" in this directory.
# It shows the project in TRACTLINE_PROJECT, or else the demo.
load_from:
  - python_module:
      module_name: tractline.pipelines.development
      location_name: tractline
