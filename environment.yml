# conda env create -f environment.yml && conda activate convlab
name: convlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.9
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - matplotlib-base>=3.8
  - numpy>=2.0
  - pip
  # pip adds the smaller dependencies that pyproject.toml lists, and what the tests need.
  - pip:
      - -e .
      - hypothesis
      - nbval
      - pytest
      - pytest-xdist
      - scipy
